"""A batch, a guard and the simulator must decide alike after the same failures."""

import asyncio
from random import Random

import pytest

import letup
from letup.batch import errors
from letup.batch.counters import BatchCounters
from letup.batch.errors import TransferError
from letup.batch.options import BatchOptions
from letup.batch.retries import Retries
from letup.batch.scheduling.job import BatchJob
from letup.batch.scheduling.scheduler import Scheduler
from letup.core.limits.admission import AdmissionController
from letup.core.limits.network import Network
from letup.core.limits.patience import Patience
from letup.core.limits.wait_queue import WaitQueue
from letup.core.retry.state import StopReason
from letup.core.verdict import SUCCESS, FailureVerdict, Success
from letup.simulation.engine.client import SimClient
from letup.simulation.engine.event_loop import EventLoop
from tests.rig.long_waits import Row, Silent

CALLS = 40
PATIENCE = 7.3
POLICIES = {
    "retries": {},
    "timeout": {"timeout": 0.31},
    "deadline": {"deadline": 0.93, "breaker": {"failures": 3, "cooldown": 0.01}},
    "rate": {"rate": 2.3},
    "budget": {"budget": {"reserve": 1, "window": 3.7}},
    "breaker": {"breaker": {"failures": 2, "cooldown": 0.83}},
    "waiting breaker": {"breaker": {"failures": 2, "cooldown": 0.83, "wait": True}},
    "adaptive": {"adaptive": True, "budget": True},
}
FAILURES = [
    *[letup.Transient()] * 3,
    letup.Throttled(0.37),
    letup.Throttled(999),
    letup.Transient(isolated=True),
    letup.Transient(repeat=False),
    letup.Fatal(),
]


class Script:
    """The answer to each attempt in turn: runs of failures, and a quick success after each.

    Each call begins when the one before has ended, as a batch has no other times of arrival.
    """

    def __init__(self, seed, longest_run, failures=FAILURES):
        random = Random(seed)
        self._answers = iter(
            answer
            for _ in range(10 * CALLS)
            for answer in [
                *(
                    (random.uniform(0.01, 0.5), random.choice(failures))
                    for _ in range(random.randint(0, longest_run))
                ),
                (random.uniform(0.01, 0.02), SUCCESS),
            ]
        )
        self.starts, self.ends, self.stops = [], [], []

    def reply(self, now):
        self.starts.append(now)
        return next(self._answers)

    def end(self, now, stop):
        # When it gives a service up, a batch ends a call at once and not after the call's wait.
        self.ends.append(None if stop is StopReason.OUTAGE else now)
        self.stops.append(stop and stop.value)

    def assert_same_as(self, other):
        assert self.stops == other.stops
        assert self.starts == pytest.approx(other.starts)
        assert self.ends == pytest.approx(other.ends)


def batched(policy, script, patience=PATIENCE):
    options = BatchOptions(policy, patience=patience)
    scheduler = Scheduler(options, Row, lambda _, *rest: BatchJob(*rest))
    retries, now = Retries(Silent(), scheduler, BatchCounters((), 0), print), 0.0
    for _ in range(CALLS):
        scheduler.add(Row())
        while scheduler.origins:
            scheduler.run_timers(now)
            if (turn := scheduler.next(now)) is None:
                now = scheduler.next_timer()
                continue
            job, admitted = turn
            if not admitted:
                retries.denied(job)
                continue
            latency, verdict = script.reply(now)
            now = min(now + latency, job.call.expires)
            if now == job.call.expires:
                retries.request_failed(job, errors.TIMED_OUT, now)
            elif isinstance(verdict, Success):
                scheduler.release(job, verdict, now)
                scheduler.end(job)
            else:
                retries.request_failed(job, TransferError("failed", verdict), now)
        script.end(now, job.call.stop)
    scheduler.close()
    return script


def simulated(policy, script, patience=PATIENCE):
    def serve(call, now):
        latency, response = script.reply(now)
        return now + latency, response

    def done(call):
        script.end(loop.now, call.stop)
        if len(script.ends) < CALLS:
            client.call(done)

    loop = EventLoop(Random(0), ends=1e6)
    client = SimClient(loop, policy, serve)
    limits = AdmissionController(policy, patience=Patience(policy, patience, Network()))
    client.limiter = limits, WaitQueue(limits)
    client.call(done)
    list(loop.run())
    return script


async def guarded(policy, script):
    async def attempt():
        latency, response = script.reply(clock.now)
        await clock.asleep(latency)
        return response

    guard = letup.Guard(
        policy, on=TimeoutError, on_result=lambda it: isinstance(it, FailureVerdict) and it
    )
    with letup.testing.virtual_time() as clock:
        for _ in range(CALLS):
            try:
                await guard.acall(attempt)
            except letup.Error as error:
                text = "\n".join([str(error), *getattr(error, "__notes__", [])])
                script.end(clock.now, next(it for it in StopReason if it.value in text))
            else:
                script.end(clock.now, None)
    return script


@pytest.mark.parametrize("settings", POLICIES.values(), ids=POLICIES)
@pytest.mark.parametrize("seed", range(3))
def test_all_three_retry_wait_and_give_up_alike(settings, seed):
    policy = letup.Policy(initial=0.071, retries=2, jitter="none", **settings)
    batch = batched(policy, Script(seed, longest_run=4), patience=None)
    assert len(set(batch.stops)) > 2
    batch.assert_same_as(simulated(policy, Script(seed, longest_run=4), patience=None))
    batch.assert_same_as(asyncio.run(guarded(policy, Script(seed, longest_run=4))))


@pytest.mark.parametrize("settings", POLICIES.values(), ids=POLICIES)
@pytest.mark.parametrize("seed", range(3))
def test_a_batch_and_the_simulator_wait_out_an_outage_alike(settings, seed):
    policy = letup.Policy(initial=0.071, retries=2, jitter="none", **settings)
    scripts = [Script(seed, longest_run=14, failures=[letup.Transient()]) for _ in range(2)]
    batched(policy, scripts[0]).assert_same_as(simulated(policy, scripts[1]))
