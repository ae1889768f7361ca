"""A guard's counters."""

from itertools import count


class Counters:
    """Counts calls and attempts with no lock: `next(counter)` is atomic, even without the GIL."""

    __slots__ = (
        "attempts",
        "calls",
        "ended",
        "failures",
        "first",
        "gave_up",
        "hedges",
        "held",
        "prepaid",
        "retries",
        "throttled",
    )

    def __init__(self) -> None:
        self.first = count()  # a call and its first attempt in one
        self.calls = count()
        self.attempts = count()
        self.retries = count()
        self.ended = count()
        self.prepaid = count()  # a nested call and attempt that are counted as the outer one
        self.held = count()  # a slot that outlasts its attempt; its release counts as `ended`
        self.hedges = count()
        self.failures = count()
        self.throttled = count()
        self.gave_up = count()

    def in_flight(self) -> int:
        """The attempts that are running, or whose result still holds its slot."""
        return max(read(self.first) + read(self.attempts) + read(self.held) - read(self.ended), 0)


def read(counter: "count[int]") -> int:
    """The counter's value. Its repr is the only way to see that without advancing it."""
    return int(repr(counter).removeprefix("count(").removesuffix(")"))
