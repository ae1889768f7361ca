"""Counts a batch's requests, and how its rows end."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Generic, NamedTuple, Protocol, TypeVar

PROBLEMS = ("failed", "in doubt")
"""The outcomes that make the exit status 1."""
IN_DOUBT = "in doubt: "
"""Starts the cause of a row that the server may or may not have acted on."""


class FailedRow(Protocol):
    """Why a row failed, and where it is in the input."""

    @property
    def cause(self) -> str: ...

    @property
    def source(self) -> str: ...

    @property
    def line(self) -> int: ...


class FoundLimit(NamedTuple):
    """An origin's limit in words, and as the flags that would state it, if any would."""

    words: str
    flags: str | None


AnyFailure = TypeVar("AnyFailure", bound=FailedRow)


class BatchCounters(Generic[AnyFailure]):
    """The counts of a run in progress. It keeps `examples` failures of each cause, or all.

    Attributes:
        outcomes: The rows that have ended in each way. Two of the ways are "skipped" and "failed".
        hints: For a cause of failure, the flag that would help.
        limits: For an origin, the limit that was found.
        limit_flags: For an origin, the flags that would state that limit.
    """

    def __init__(self, outcomes: Iterable[str], examples: int | None) -> None:
        self.rows = self.requests = self.throttled = self.bytes = 0
        self.seconds = 0.0
        self.outcomes = dict.fromkeys(outcomes, 0)
        self.causes: Counter[str] = Counter()
        self.failures: list[AnyFailure] = []
        self.hints: dict[str, str] = {}
        self.limits: dict[str, str] = {}
        self.limit_flags: dict[str, str] = {}
        self._examples = examples

    @property
    def ended(self) -> int:
        return sum(self.outcomes.values())

    def figures(self) -> list[str]:
        """What else the live view shows, such as the cost."""
        return []

    def amounts_each(self) -> Mapping[str, float]:
        """What a request is likely to take from each quota other than that of requests."""
        return {}

    def add_limits(self, found: Mapping[str, FoundLimit]) -> None:
        for origin, (words, flags) in found.items():
            self.limits[origin] = words
            if flags:
                self.limit_flags[origin] = flags

    def add_failure(self, failure: AnyFailure) -> None:
        self.causes[failure.cause] += 1
        if self._examples is None or self.causes[failure.cause] <= self._examples:
            self.failures.append(failure)
