"""Computes the distribution of a sum of independent waits, with no sampling."""

from collections.abc import Iterator
from math import inf

from letup.planning.clients import OtherClient
from letup.planning.distribution import Distribution
from letup.planning.draw import Draw
from letup.planning.waits import draws
from letup.policy import Policy

_SLICES = 64


class ConvolvedWaits:
    """Follows a call whose every attempt fails, retry by retry. `after` is each Retry-After."""

    def __init__(self, policy: Policy, after: float | None, client: OtherClient | None) -> None:
        self._deadline = policy.deadline or inf
        self._attempt = Draw.fixed(policy.timeout or 0.0)
        self._draws = draws(policy, after, client)
        self._running = Distribution(0.0).plus(self._attempt, self._deadline)
        self._stopped: list[Distribution] = []

    def retry(self) -> tuple[float, float, float]:
        """Adds a retry. Returns its chance and, if it happens, the mean wait and attempt time."""
        wait = next(self._draws)
        running, deadline = self._running, self._deadline
        if running is None:
            return 0.0, 0.0, 0.0
        if running.before(wait, deadline) < running.mass:
            self._stopped.append(running.without_time_for(wait, deadline))
        self._running = started = running.plus(wait, deadline)
        if started is None:
            return 0.0, 0.0, 0.0
        self._running = started.plus(self._attempt, deadline)
        timeout = self._attempt.low
        used = started.mean_cdf([deadline - started.low], timeout)[0] / started.mass
        return started.mass, _mean_wait(running, wait, deadline), timeout * used

    def cdf(self, time: float) -> float:
        """The chance that a call with no more retries has ended by `time`, before its deadline."""
        parts = [*self._stopped, self._running] if self._running else self._stopped
        return sum(part.cdf_at([time - part.low])[0] for part in parts)

    def outlasting(self, outage: float) -> Iterator[float]:
        """For each retry, the chance that it is the first to start at or after `outage`.

        It takes the place of `retry`: an instance serves one or the other.
        """
        running = self._running
        while running is not None:
            wait = next(self._draws)
            yield running.before(wait, self._deadline) - running.before(wait, outage)
            still_down = running.plus(wait, outage)
            running = still_down and still_down.plus(self._attempt, inf)


def _mean_wait(running: Distribution, wait: Draw, deadline: float) -> float:
    """The mean of the waits that fit before the deadline, which excludes long ones more often."""
    room = deadline - running.low - wait.low
    weight = moment = 0.0
    for chance, start, whole in wait.pieces:
        width = max(min(whole, room - start), 0.0)
        share = chance * (width / whole if whole else 1.0) / _SLICES
        offsets = [start + width * ((index + 0.5) / _SLICES) for index in range(_SLICES)]
        for offset, fit in zip(offsets, running.cdf_at([room - at for at in offsets]), strict=True):
            weight += share * fit
            moment += share * fit * offset
    return wait.low + (moment / weight if weight else 0.0)
