"""Describes what the estimator has found, and decides when that is worth an event."""

from dataclasses import dataclass, field
from math import inf

from letup.core.adaptive.estimator import LimitEstimator
from letup.core.adaptive.learned import LearnedLimit
from letup.core.adaptive.sample import LimitChange
from letup.formatting import duration, number

_PERIODS = {1: "a second", 60: "a minute", 3600: "an hour"}
_ROUND_PERIOD = 0.12  # the share within which a period goes by one of those names
_EVENT_FACTOR = 1.5  # a limit that moves by less is within its usual swing
_EVENT_GAP = 1.0  # seconds between two events, at least


def describe(estimator: LimitEstimator) -> LimitChange:
    """The limits in force. The pace of the slow start is left out, as nothing was found."""
    refusals, policy, guess = estimator.refusals, estimator.policy, estimator.learned()
    rate = min(refusals.bucket.rate, guess.amount / guess.period if guess and guess.kind else inf)
    slots = min(refusals.connections.slots, estimator.queueing.limit, policy.concurrency or inf)
    found = estimator.found()
    return LimitChange(
        int(slots) if slots < inf else None,
        rate if rate < (policy.rate or inf) else None,
        _in_words(estimator, found) if found else None,
    )


@dataclass(slots=True)
class Announcer:
    """Keeps the `last` change that was large enough for an event."""

    last: LimitChange = field(default_factory=LimitChange)
    next_check: float = -inf

    def update(self, estimator: LimitEstimator, now: float) -> bool:
        """Returns whether `last` has changed."""
        if now < self.next_check or not (estimator.is_limiting or any(self.last)):
            return False
        self.next_check = now + _EVENT_GAP
        new, old = describe(estimator), self.last
        before = old.concurrency or estimator.policy.concurrency or inf
        testing_one_more = new.concurrency == before + 1
        moved = _moved(new.rate, old.rate) or (
            _moved(new.concurrency, before) and not testing_one_more
        )
        if moved or (new.found_limit and not old.found_limit):
            self.last = new
        return self.last is new


def _moved(new: float | None, old: float | None) -> bool:
    low, high = sorted((new or inf, old or inf))
    return high > _EVENT_FACTOR * low


def _in_words(estimator: LimitEstimator, limit: LearnedLimit) -> str:
    amount = f"{_about(limit.amount)} {_per(limit.period)}"
    if binding := estimator.buckets.binding():
        stated = f"{_about(binding.last.limit)} {binding.last.unit} {_per(limit.period)}"
        return f"{stated}, as its headers say"
    if estimator.advertised():
        return f"{amount}, as its headers say"
    if limit.kind == "window":
        return f"slows down after {amount}" if estimator.delays.amount else amount
    if limit.kind == "bucket":
        rate = limit.amount / limit.period
        seconds = next((seconds for seconds in _PERIODS if rate * seconds >= 1), max(_PERIODS))
        return f"{_about(rate * seconds)} {_PERIODS[seconds]}"
    refuses = estimator.refusals.connections.agreed
    return f"{limit.slots} at once" if refuses else f"slows down above {limit.slots} at once"


def _about(amount: float) -> str:
    return f"about {number(float(f'{amount:.2g}'))}"


def _per(period: float) -> str:
    for seconds, name in _PERIODS.items():
        if abs(period - seconds) < _ROUND_PERIOD * seconds:
            return name
    return f"every {duration(float(f'{period:.2g}'))}"
