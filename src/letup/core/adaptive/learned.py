"""What was learned of a service's limit, as a small record that the next run starts from.

It is only a guess. So one that is old, damaged or absurd is ignored, and never stops a run.
"""

import json
from dataclasses import asdict, dataclass, replace
from typing import Literal, Self

KEPT_FOR = 31 * 86400.0
"""Seconds after its last attempt for which a record is believed."""

_VERSION = 1
_SMALLEST, _LARGEST = 1e-6, 1e9  # no real amount, period or count of slots lies outside
_CLOCK_SKEW = 60.0  # seconds by which the clock of whoever wrote a record may be ahead


@dataclass(frozen=True, slots=True)
class LearnedLimit:
    """A limit that was found, in attempts.

    A bucket holds `amount` tokens, and refills them all in `period`. A window allows `amount` in
    each `period`. If only `slots` is known, `kind` is None and those two mean nothing.
    """

    kind: Literal["bucket", "window"] | None = None
    amount: float = 0.0
    period: float = 0.0
    slots: int | None = None
    """How many attempts may be in flight."""
    spent: float = 0.0
    """How much of `amount` was in use at `when`."""
    when: float = 0.0
    """The time of the last attempt: on the estimator's clock, or Unix time where it is stored."""

    def shifted(self, seconds: float) -> Self:
        """Returns the same record on a clock that is `seconds` ahead."""
        return replace(self, when=self.when + seconds)

    def to_json(self) -> str:
        """Writes the text that is stored."""
        return json.dumps({"version": _VERSION, **asdict(self)})

    @classmethod
    def from_json(cls, text: str | bytes | None, now: float) -> Self | None:
        """Reads a stored record, or returns None if it is not to be believed at the time `now`."""
        try:
            values = json.loads(text or "")
            if values.pop("version") != _VERSION:
                return None
            limit = cls(**values)
            recent = now - KEPT_FOR <= limit.when <= now + _CLOCK_SKEW
            if not (recent and limit._is_plausible()):
                return None
        except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
            return None
        return replace(limit, spent=min(limit.spent, limit.amount), when=min(limit.when, now))

    def _is_plausible(self) -> bool:
        slots, numbers = self.slots, (self.amount, self.period)
        if slots is not None and not (type(slots) is int and 1 <= slots <= _LARGEST):
            return False
        if not all(0 <= number <= _LARGEST for number in (*numbers, self.spent)):
            return False
        if self.kind is None:
            return slots is not None
        return self.kind in ("bucket", "window") and min(numbers) >= _SMALLEST
