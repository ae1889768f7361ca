"""The simulator's waiting and a real guard's must put every attempt at the same moment."""

import asyncio
from random import Random

import pytest

import letup
from letup.core.verdict import SUCCESS, FailureVerdict
from letup.simulation.engine.client import SimClient
from letup.simulation.engine.event_loop import EventLoop

POLICIES = {
    "retries": {},
    "timeout": {"timeout": 0.31},
    "deadline": {"deadline": 0.93},
    "concurrency": {"concurrency": 2},
    "rate": {"rate": 7.3, "burst": 2},
    "quota": {"quotas": {"requests": "7/1.3s"}},
    "bounded queue": {"concurrency": 1, "max_waiting": 2},
    "budget": {"budget": {"reserve": 2, "window": 1.7}},
    "breaker": {"breaker": {"failures": 2, "cooldown": 0.83}},
    "waiting breaker": {"breaker": {"failures": 2, "cooldown": 0.83, "wait": True}},
    "adaptive": {"adaptive": True, "concurrency": 4},
    "deadline in the queue": {"concurrency": 1, "deadline": 0.93},
    "deadline before the next start": {"rate": 1.3, "deadline": 0.93},
    "deadline and breaker": {"concurrency": 2, "deadline": 0.47, "breaker": {"failures": 3}},
    "everything": {
        "timeout": 0.31,
        "deadline": 2.9,
        "concurrency": 3,
        "rate": 11.3,
        "adaptive": True,
        "budget": True,
        "breaker": {"failures": 3, "cooldown": 0.83},
    },
}
ANSWERS = [SUCCESS] * 3 + [letup.Transient()] * 2 + [letup.Throttled(), letup.Throttled(0.37)]


class Script:
    """Arrivals, and the answer to each attempt in turn. No two things fall on one instant."""

    def __init__(self, seed):
        self._random = Random(seed)
        self.arrivals = sorted(self._random.uniform(0, 4) for _ in range(25))
        self.starts, self.ends = [], {}

    def reply(self, now):
        self.starts.append(now)
        return self._random.uniform(0.01, 0.5), self._random.choice(ANSWERS)


def simulated(policy, script):
    loop = EventLoop(Random(0), ends=1e6)

    def serve(request, now):
        latency, response = script.reply(now)
        return now + latency, response

    def arrive(number):
        client.call(lambda request: script.ends.update({number: (loop.now, not request.stop)}))

    client = SimClient(loop, policy, serve, pauses=True)
    for number, time in enumerate(script.arrivals):
        loop.at(time, arrive, number)
    list(loop.run())
    return script


class SlowLoop(asyncio.SelectorEventLoop):
    """Keeps a near deadline from running out in real time, as it could on a busy machine."""

    def time(self):
        return super().time() / 100


async def guarded(policy, script):
    guard = letup.Guard(
        policy,
        on=TimeoutError,
        on_result=lambda response: isinstance(response, FailureVerdict) and response,
    )

    async def attempt():
        latency, response = script.reply(clock.now)
        await clock.asleep(latency)
        return response

    async def arrive(number, time):
        await clock.asleep(time)
        try:
            await guard.acall(attempt)
        except letup.Error:
            script.ends[number] = clock.now, False
        else:
            script.ends[number] = clock.now, True

    with letup.testing.virtual_time() as clock:
        await asyncio.gather(*(arrive(*arrival) for arrival in enumerate(script.arrivals)))
    return script


@pytest.mark.parametrize("settings", POLICIES.values(), ids=POLICIES)
@pytest.mark.parametrize("seed", range(4))
def test_attempts_start_and_requests_end_when_a_real_guard_s_do(settings, seed):
    policy = letup.Policy(initial=0.071, retries=3, jitter="none", **settings)
    with asyncio.Runner(loop_factory=SlowLoop) as runner:
        model, real = simulated(policy, Script(seed)), runner.run(guarded(policy, Script(seed)))
    assert model.starts == pytest.approx(real.starts)
    assert model.ends == {
        number: (pytest.approx(time), good) for number, (time, good) in real.ends.items()
    }
