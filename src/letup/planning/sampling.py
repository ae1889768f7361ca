"""Estimates by seeded sampling a sum of waits that are decorrelated, or in whole seconds.

Before each retry the sample calls are sorted by the time they have waited, and get draws a golden
ratio apart. This quasi-random sequence is as accurate as several times as many independent draws.
Only sums and products are used, so JavaScript gets exactly the same numbers.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from itertools import count
from math import floor, inf
from operator import itemgetter

from letup.core.retry.backoff import DECORRELATED_GROWTH
from letup.planning.clients import OtherClient
from letup.planning.waits import longest_draw
from letup.policy import Policy

_DRAWS = 24_000
_MIN_CALLS, _MAX_CALLS = 500, 10_000
_GOLDEN = 0.6180339887498949
_SEED, _LEHMER_FACTOR, _LEHMER_MODULUS = 20_011, 48_271, 2_147_483_647

_Sample = tuple[float, float, float]
"""The sum of the waits so far, the last draw, and the sum before the last wait."""
_waited = itemgetter(0)


def is_sampled(policy: Policy, client: OtherClient | None) -> bool:
    """Whether the waits are beyond convolution, which needs them independent and continuous."""
    return policy.jitter == "decorrelated" or bool(client and client.whole_seconds)


class SampledWaits:
    """Follows a sample of calls whose every attempt fails, with the methods of `ConvolvedWaits`.

    The more `retries` are expected, the smaller the sample.
    """

    def __init__(
        self, policy: Policy, after: float | None, client: OtherClient | None, retries: int
    ) -> None:
        self._policy, self._after, self._client = policy, after or 0.0, client
        self._deadline, self._timeout = policy.deadline or inf, policy.timeout or 0.0
        self._size = max(min(_DRAWS // max(retries, 1), _MAX_CALLS), _MIN_CALLS)
        self._seed = _SEED
        self._history: list[list[_Sample]] = [[(0.0, policy.initial, 0.0)] * self._size]
        self._retries, self._running = 0, self._history[0]
        self._stopped: list[float] = []

    def retry(self) -> tuple[float, float, float]:
        if not self._running:
            return 0.0, 0.0, 0.0
        earlier = self._deadline - self._retries * self._timeout
        self._retries += 1
        attempts = self._retries * self._timeout
        room, calls = self._deadline - attempts, self._calls(self._retries)
        made = bisect_left(calls, room, key=_waited)
        self._stopped += [before + attempts for _, _, before in calls[made:] if before < earlier]
        self._stopped.sort()
        self._running = running = calls[:made]
        if not made:
            return 0.0, 0.0, 0.0
        wait = sum([(waited - before) / made for waited, _, before in running])
        late = running[bisect_right(running, room - self._timeout, key=_waited) :]
        cut = sum((waited + self._timeout - room) / made for waited, _, _ in late)
        return made / self._size, wait, self._timeout - cut

    def cdf(self, time: float) -> float:
        waited = time - (self._retries + 1) * self._timeout
        over = bisect_right(self._stopped, time) + bisect_right(self._running, waited, key=_waited)
        return over / self._size

    def outlasting(self, outage: float) -> Iterator[float]:
        calls = self._history[0]
        for retry in count(1):
            calls, attempts = self._wait(calls, retry), retry * self._timeout
            down = bisect_left(calls, outage - attempts, key=_waited)
            yield (bisect_left(calls, self._deadline - attempts, key=_waited) - down) / self._size
            if not (calls := calls[:down]):
                return

    def _calls(self, retry: int) -> list[_Sample]:
        """The calls that draw a wait before `retry`, if attempts take no time, soonest first."""
        if retry == len(self._history):
            last = self._history[-1]
            running = bisect_left(last, self._deadline, key=_waited)
            self._history.append(self._wait(last[:running], retry))
        return self._history[retry]

    def _wait(self, calls: list[_Sample], retry: int) -> list[_Sample]:
        self._seed = self._seed * _LEHMER_FACTOR % _LEHMER_MODULUS
        policy, draw, moved = self._policy, self._seed / _LEHMER_MODULUS, []
        low, cap, after = policy.initial, longest_draw(policy), self._after
        spread = after * policy.retry_after_jitter
        client = self._client
        seconds = (
            client.draw(policy, None, retry).high + 1 if client and client.whole_seconds else 0
        )
        # This inlines `backoff` and `honouring`, which are too slow to call for each draw.
        for waited, previous, _ in calls:
            draw += _GOLDEN
            if draw >= 1.0:
                draw -= 1.0
            if seconds:
                drawn = float(floor(seconds * draw))
            elif (drawn := low + (DECORRELATED_GROWTH * previous - low) * draw) > cap:
                drawn = cap
            asked = after + spread * draw
            moved.append((waited + (drawn if drawn > asked else asked), drawn, waited))
        moved.sort()  # a Retry-After makes ties, which the draw must break
        return moved
