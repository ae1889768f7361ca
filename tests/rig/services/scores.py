"""What one batch came to, and the summary of many."""

from statistics import mean
from typing import NamedTuple

from tests.rig.services.server import ideal_seconds
from tests.rig.services.service import Service

MOST_TIME, MOST_REFUSED = 20, 30
"""A batch is stopped at this many ideal times, or refusals for each call. The rest is lost."""

TOLERANCE = 0.15


class Score(NamedTuple):
    """`found` has what each client says of the limit at the end, as a `LearnedLimit` or `None`."""

    service: Service
    lost: int
    seconds: float
    ideal: float
    refusals: int
    found: tuple = ()

    @property
    def time(self):
        return self.seconds / self.ideal

    @property
    def refused(self):
        return self.refusals / self.service.calls

    @property
    def good(self):
        """No call lost, within 1.2 times the ideal or 2 s of it, and 5% and 15 more refused."""
        on_time = self.seconds <= max(1.2 * self.ideal, self.ideal + 2)
        return not self.lost and on_time and self.refusals <= 0.05 * self.service.calls + 15

    @property
    def named_rightly(self):
        """Whether the limit found is the service's. It is `None` if none was found."""
        found = [it for it in self.found if it]
        return all(is_right(self.service, it) for it in found) if found else None


def stop_time(service):
    return MOST_TIME * ideal_seconds(service) + 200


def is_right(service, found):
    """Whether a limit is of the service's kind, and within `TOLERANCE` of its figures."""

    def near(value, true):
        return abs(value - true) <= TOLERANCE * true

    if service.kind in ("connections", "queue"):
        # To keep a queue's workers busy, a client needs more in flight, for the time in transit.
        transit = service.round_trip / service.latency if service.kind == "queue" else 0
        return not found.kind and near(found.slots, service.slots * (1 + transit))
    if service.kind == "no limit" or found.slots:
        return False
    rate = found.amount / found.period
    if service.kind == "bucket":
        return found.kind == "bucket" and near(rate, service.rate)
    if service.period == 1 or (service.kind == "sliding counter" and found.kind == "bucket"):
        return near(rate, service.rate)  # "6 a second" is the name of such a window too
    if found.kind == "bucket":
        return service.kind == "window over a bucket" and near(rate, 4 * service.rate)
    return near(found.amount, service.amount) and near(found.period, service.period)


class Summary(NamedTuple):
    """`time` and `refused` are the median, the 90th percentile and the worst."""

    runs: int
    losing: int
    good: float
    time: tuple
    refused: tuple
    named: float
    named_rightly: float


def summarize(scores):
    def percentiles(values):
        ordered = sorted(values)
        return ordered[len(ordered) // 2], ordered[int(0.9 * len(ordered))], ordered[-1]

    names = [it.named_rightly for it in scores if it.named_rightly is not None]
    return Summary(
        len(scores),
        sum(it.lost > 0 for it in scores),
        mean(it.good for it in scores),
        percentiles(it.time for it in scores),
        percentiles(it.refused for it in scores),
        len(names) / len(scores),
        mean(names or [1]),
    )
