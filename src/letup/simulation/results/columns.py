"""The columns of the results table, which the terminal and the HTML report share."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from operator import itemgetter
from typing import Literal

from letup.formatting import duration, number, percent
from letup.simulation.results.metrics import PEAK_WINDOW
from letup.simulation.results.sentences import Result

_FORMS: dict[str, Callable[[float], str]] = {
    "amount": number,
    "share": partial(percent, places=0),
    "time": duration,
}


@dataclass(frozen=True)
class Column:
    """One figure of each result.

    Attributes:
        value: The figure, or `None` for a time that the run ended before.
        best: What the policy with the best figure has, such as "the fewest attempts".
        at_least: Where `value` is `None`, how long the run went on without it.
    """

    heading: str
    value: Callable[[Result], float | None]
    kind: Literal["amount", "share", "time"] = "amount"
    note: str = ""
    best: str = ""
    at_least: Callable[[Result], float] = itemgetter("seconds")

    def text(self, result: Result) -> str:
        value = self.value(result)
        return (
            f"not in {duration(self.at_least(result))}"
            if value is None
            else _FORMS[self.kind](value)
        )


ATTEMPTS = Column("attempts", itemgetter("calls"), best="the fewest attempts")
REFUSED = Column("refused", itemgetter("refused"), best="the fewest rejected attempts")
WASTED = Column(
    "wasted",
    itemgetter("wasted"),
    note="attempts that the server finished after the client timed out",
)
PEAK = Column(
    "peak",
    itemgetter("peak"),
    note=f"the most retries to arrive in {duration(PEAK_WINDOW)} once the server is up",
    best="the lowest peak",
)
PER_CALL = Column(
    "attempts per call",
    lambda result: result["calls"] / result["requests"],
    best="the fewest attempts per call",
)
SUCCEEDED = Column(
    "succeeded",
    lambda result: result["succeeded"] / result["requests"],
    "share",
    best="the most successes",
)
TIME = Column(
    "time",
    lambda result: None if result["unfinished"] else result["seconds"],
    "time",
    note="until the last call succeeds or gives up",
    best="the shortest time",
)
SLOWEST = Column("latency p99", lambda result: result["latency"]["p99"], "time")
RECOVERY = Column(
    "recovery",
    itemgetter("recovery"),
    "time",
    note="from the end of the stall until calls succeed promptly for good",
    best="the quickest recovery",
    at_least=itemgetter("after_stall"),
)
