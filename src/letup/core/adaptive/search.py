"""Keeps a rate or a concurrency close to an estimated limit, and finds out when the limit rises."""

from dataclasses import dataclass
from typing import Self

from letup.core.adaptive.sample import SUCCESSES_PER_REFUSAL

_ACCELERATION = 7  # steps are over 100 times larger by the time a cycle has lasted twice its length


@dataclass(slots=True)
class Search:
    """A value that starts under `estimate`, and passes it within a cycle of `length` successes.

    The next refusal is expected at about the end of the cycle. If it does not come, the limit has
    risen, and the steps grow quickly. With no estimate, every step is as large as allowed.
    """

    value: float
    estimate: float = 0.0
    length: float = 0.0
    longest: float = 0.0
    rise: float = 0.0
    successes: int = 0

    @classmethod
    def from_limit(cls, limit: float) -> Self:
        """Starts at a limit that was learned elsewhere."""
        return cls(limit, limit, SUCCESSES_PER_REFUSAL, SUCCESSES_PER_REFUSAL, 0.05)

    def grow(self, largest_step: float) -> None:
        """Counts a success that this value held back."""
        self.successes += 1
        step = largest_step
        if self.length:
            lateness = max(self.successes / self.length, 1)
            steady = self.rise / self.length
            step = max(steady, min(step, steady * lateness**_ACCELERATION))
        self.value *= 1 + step

    def add_refusal(self) -> None:
        """Lengthens the cycle, since passing the limit has cost one more refusal."""
        self.length = max(self.length, min(self.length + SUCCESSES_PER_REFUSAL / 2, self.longest))
