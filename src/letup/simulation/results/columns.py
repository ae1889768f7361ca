"""The columns of the results table, which the terminal and the HTML report share."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from operator import itemgetter
from typing import Literal

from letup.formatting import duration, number, percent
from letup.policy import units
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
        noun: What a sentence calls the figure.
        best, better, worse: What a policy has by it, such as "the fewest attempts".
        at_least: Where `value` is `None`, how long the run went on without it.
    """

    heading: str
    value: Callable[[Result], float | None]
    kind: Literal["amount", "share", "time"] = "amount"
    note: str = ""
    noun: str = ""
    best: str = ""
    better: str = ""
    worse: str = ""
    at_least: Callable[[Result], float] = itemgetter("seconds")

    def text(self, result: Result) -> str:
        value = self.value(result)
        return (
            f"not in {duration(self.at_least(result))}"
            if value is None
            else _FORMS[self.kind](value)
        )

    def shown(self, result: Result) -> float | None:
        """The figure as a reader takes it from the table, which is rounded."""
        if self.value(result) is None:
            return None
        text = self.text(result).replace(",", "")
        if self.kind == "time":
            return units.duration(self.heading, text, zero=True)
        if self.kind == "share":
            return float(text.replace("<1", "0.5").removesuffix("%")) / 100
        return float(text)


def _count(heading: str, value: Callable[[Result], float], noun: str, note: str = "") -> Column:
    """A column in which fewer is better."""
    words = f"the fewest {noun}", f"fewer {noun}", f"more {noun}"
    return Column(heading, value, "amount", note, noun, *words)


ATTEMPTS = _count("attempts", itemgetter("calls"), "attempts")
AT_DATABASE = replace(ATTEMPTS, note="those that reach the database")
WRITES = _count("writes", itemgetter("calls"), "writes")
PER_CALL = _count(
    "attempts per call", lambda result: result["calls"] / result["requests"], "attempts per call"
)
REFUSED = _count(
    "refused",
    itemgetter("refused"),
    "refused attempts",
    note="attempts that the server answers with an error",
)
WASTED = Column(
    "wasted", itemgetter("wasted"), note="attempts that time out before the server answers them"
)
PEAK = Column(
    "peak",
    itemgetter("peak"),
    note=f"the most retries to arrive in {duration(PEAK_WINDOW)} once the server is up",
    noun="peak",
    best="the lowest peak",
    better="a lower peak",
    worse="a higher peak",
)
SUCCEEDED = Column(
    "succeeded",
    lambda result: result["succeeded"] / result["requests"],
    "share",
    noun="successes",
    best="the most successes",
    better="more successes",
    worse="fewer successes",
)
TIME = Column(
    "time",
    lambda result: None if result["unfinished"] else result["seconds"],
    "time",
    note="until the last call succeeds or gives up",
    noun="time",
    best="the shortest time",
    better="a shorter time",
    worse="a longer time",
)
SLOWEST = Column("latency p99", lambda result: result["latency"]["p99"], "time")
RECOVERY = Column(
    "recovery",
    itemgetter("recovery"),
    "time",
    note="from the end of the stall until calls succeed promptly for good",
    noun="recovery",
    best="the quickest recovery",
    better="a quicker recovery",
    worse="a slower recovery",
    at_least=itemgetter("after_stall"),
)
