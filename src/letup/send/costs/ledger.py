"""The record of a batch's tokens and their cost over all its runs, and the cap on that cost.

A request is charged the most that it can take, in the commit that marks it as started. Its answer
replaces that with the real tokens, and a refusal with none. So one in doubt stays charged in full.
"""

import json
import sqlite3
from dataclasses import astuple, dataclass, replace
from typing import NamedTuple

from letup.send.costs.price import Price
from letup.send.costs.tokens import TokenEstimate, Usage

TOKENS_TABLE = """CREATE TABLE tokens (
    price TEXT PRIMARY KEY,  -- as JSON, and null for the runs that had none
    input INTEGER, output INTEGER, unreported_input INTEGER, unreported_output INTEGER,
    answers INTEGER, input_excess INTEGER, output_excess INTEGER
)"""

_EXCESS_FACTOR = 2  # if an answer has passed its bound by N tokens, later requests reserve 2N more
_ROUNDING = 1 + 1e-9


class Reservation(NamedTuple):
    """The tokens that a request is charged until its answer comes."""

    input: int
    output: int


@dataclass(slots=True)
class _Totals:
    """The tokens of the runs that had one price. The `unreported` ones are reservations."""

    input: int = 0
    output: int = 0
    unreported_input: int = 0
    unreported_output: int = 0
    answers: int = 0
    input_excess: int = 0
    output_excess: int = 0


class Ledger:
    """Reads and writes the table `tokens`. An earlier run with no price counts at `price`."""

    def __init__(self, db: sqlite3.Connection, price: Price | None) -> None:
        self._db, self.price = db, price
        saved = {key: _Totals(*it) for key, *it in db.execute("SELECT * FROM tokens")}
        self._own = saved.pop(json.dumps(price), _Totals())
        self._others = [
            (Price(*json.loads(key) or price or (0, 0)), totals) for key, totals in saved.items()
        ]
        self._running = self._running_input = self._running_output = 0
        self.unsaved = False

    @property
    def tokens(self) -> Usage:
        """What the answers have reported."""
        every = [self._own, *(totals for _, totals in self._others)]
        return Usage(sum(it.input for it in every), sum(it.output for it in every))

    @property
    def cost(self) -> float:
        """The cost of the requests that have ended, which includes `unreported_cost`."""
        return self.unreported_cost + sum(at.of(it.input, it.output) for at, it in self._priced)

    @property
    def unreported_cost(self) -> float:
        """The reservations of the requests in doubt, and of answers that report no usage."""
        return sum(at.of(it.unreported_input, it.unreported_output) for at, it in self._priced)

    @property
    def _priced(self) -> list[tuple[Price, _Totals]]:
        return [(self.price or Price(0, 0), self._own), *self._others]

    def reservation(self, estimate: TokenEstimate) -> Reservation:
        """The most that a request can take, as far as it says and the answers have shown."""
        return Reservation(
            estimate.most_input + _EXCESS_FACTOR * self._own.input_excess,
            (estimate.max_output or 0) + _EXCESS_FACTOR * self._own.output_excess,
        )

    def has_room(self, estimate: TokenEstimate, cap: float) -> bool:
        """Whether a request may start. Before the first answer, one runs at a time."""
        assert self.price is not None
        if self._running and not self._own.answers:
            return False
        spent, needed = self.cost, self.price.of(*self.reservation(estimate))
        running = self.price.of(self._running_input, self._running_output)
        return spent + running + needed <= cap * _ROUNDING and (spent < cap or not needed)

    def is_above(self, cap: float) -> bool:
        return self.cost > cap * _ROUNDING

    def reserve(self, estimate: TokenEstimate) -> Reservation:
        reserved = self.reservation(estimate)
        self._add_running(reserved, 1)
        return reserved

    def settle(self, reserved: Reservation, used: Usage | None) -> None:
        """Ends a request's reservation. With `used` as `None` it is charged in full."""
        self._add_running(reserved, -1)
        if used is None:
            self._own.unreported_input += reserved.input
            self._own.unreported_output += reserved.output
        else:
            self._own.input += used.input + used.cached
            self._own.output += used.output

    def record_answer(self, estimate: TokenEstimate, used: Usage | None) -> None:
        """Learns from an answer by how much a request may pass its bounds."""
        own = self._own
        own.answers += 1
        if used:
            own.input_excess = max(own.input_excess, used.input + used.cached - estimate.most_input)
            own.output_excess = max(own.output_excess, used.output - (estimate.max_output or 0))

    def _add_running(self, reserved: Reservation, sign: int) -> None:
        self._running += sign
        self._running_input += sign * reserved.input
        self._running_output += sign * reserved.output
        self.unsaved = True

    def save(self) -> None:
        """Writes the totals as a part of the open transaction. Running requests count in full."""
        saved = replace(
            self._own,
            unreported_input=self._own.unreported_input + self._running_input,
            unreported_output=self._own.unreported_output + self._running_output,
        )
        row = json.dumps(self.price), *astuple(saved)
        self._db.execute("INSERT OR REPLACE INTO tokens VALUES (?, ?, ?, ?, ?, ?, ?, ?)", row)
        self.unsaved = False
