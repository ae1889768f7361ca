"""Describes what the estimator has found, and decides when that is worth an event."""

from dataclasses import dataclass, field
from math import inf

from letup.core.adaptive.estimator import LimitEstimator
from letup.core.adaptive.sample import LimitChange
from letup.formatting import duration, number

_PERIODS = {1: "a second", 60: "a minute", 3600: "an hour"}
_EVENT_FACTOR = 1.5  # a limit that moves by less is within its usual swing
_EVENT_GAP = 1.0


def describe(estimator: LimitEstimator) -> LimitChange:
    """The limits in force. A rate from the opening climb is left out, as nothing was found."""
    window, search = estimator.window, estimator.capacity.rate.search
    rate = search.value if search.estimate and search.value < estimator.capacity.max_rate else None
    if binding := estimator.buckets.binding():
        rate = min(rate or inf, binding.steady_rate)
    slots = estimator.slots()
    return LimitChange(
        None if slots == inf else int(slots),
        window.amount / window.period if window.confirmed else rate,
        _found_limit(estimator),
    )


@dataclass(slots=True)
class Announcer:
    """Keeps the `last` change that was large enough for an event."""

    last: LimitChange = field(default_factory=LimitChange)
    next_check: float = -inf

    def update(self, estimator: LimitEstimator, now: float) -> bool:
        """Returns whether `last` has changed."""
        if now < self.next_check or not (
            estimator.capacity.last_cut
            or estimator.queueing.limit < inf
            or estimator.buckets.binding()
            or estimator.quota.period
            or any(self.last)  # a limit that was announced may have been lifted
        ):
            return False
        self.next_check = now + _EVENT_GAP
        new, old = describe(estimator), self.last
        before = old.concurrency or estimator.capacity.max_concurrency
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


def _found_limit(estimator: LimitEstimator) -> str | None:
    quota, window = estimator.quota, estimator.window
    found = []
    if binding := estimator.buckets.binding():
        bucket = binding.last
        period = _per(bucket.limit / bucket.refill_rate)
        found.append(f"{_about(bucket.limit)} {bucket.unit} {period}, as its headers say")
    elif quota.period and quota.last_serial < inf:
        found.append(f"{_about(quota.amount)} {_per(quota.period)}, as its headers say")
    elif window.confirmed:
        kind = ", in fixed windows" if window.fixed else ""
        found.append(f"{_about(window.amount)} {_per(window.period)}{kind}")
    if estimator.queueing.workers:
        found.append(f"slows down above {round(estimator.queueing.workers)} at once")
    elif estimator.capacity.concurrency.confirmed:
        found.append(f"{estimator.capacity.concurrency.search.estimate:.0f} at once")
    elif estimator.capacity.rate.confirmed:
        rate = estimator.capacity.rate.search.estimate
        seconds = next((seconds for seconds in _PERIODS if rate * seconds >= 1), 3600)
        found.append(f"{_about(rate * seconds)} {_PERIODS[seconds]}")
    return "; ".join(found) or None


def _about(amount: float) -> str:
    return f"about {number(float(f'{amount:.2g}'))}"


def _per(period: float) -> str:
    for seconds, name in _PERIODS.items():
        if abs(period - seconds) < 0.12 * seconds:
            return name
    return f"every {duration(float(f'{period:.2g}'))}"
