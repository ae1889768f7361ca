"""State machines that end, cancel and resize in any order, against what must always hold."""

import asyncio
from contextlib import ExitStack

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

import letup
from letup.testing import virtual_time
from tests.runtime.modes import turns

PICKS = st.integers(0, 20)


class Callers(RuleBasedStateMachine):
    """Callers are tasks that stay inside until a rule ends them. Rules also run the loop."""

    def __init__(self):
        super().__init__()
        self.stack = ExitStack()
        self.clock = self.stack.enter_context(virtual_time())
        self.loop = asyncio.new_event_loop()
        self.tasks, self.inside = [], []

    async def stay(self):
        self.inside.append(ending := self.loop.create_future())
        try:
            self.entered()
            await ending
        finally:
            self.inside.remove(ending)

    @rule(count=st.integers(1, 3))
    def arrive(self, count):
        self.tasks += [self.loop.create_task(self.caller()) for _ in range(count)]

    @precondition(lambda self: self.inside)
    @rule(pick=PICKS, error=st.sampled_from([None, OSError, OSError, KeyError]))
    def end(self, pick, error):
        ending = self.inside[pick % len(self.inside)]
        if not ending.done():
            ending.set_exception(error) if error else ending.set_result(None)

    @precondition(lambda self: not all(task.done() for task in self.tasks))
    @rule(pick=PICKS)
    def cancel(self, pick):
        running = [task for task in self.tasks if not task.done()]
        running[pick % len(running)].cancel()

    @rule(count=st.integers(1, 4))
    def turn(self, count):
        for _ in range(count):
            self.loop.call_soon(self.loop.stop)
            self.loop.run_forever()

    def settle(self):
        self.loop.run_until_complete(turns(3 * len(self.tasks) + 5))

    def teardown(self):
        with self.stack:
            for task in self.tasks:
                task.cancel()
            self.settle()
            assert all(task.done() for task in self.tasks)
            errors = {type(task.exception()) for task in self.tasks if not task.cancelled()}
            assert all(issubclass(e, OSError | KeyError | letup.Error | None) for e in errors)
            self.nothing_leaked()
            self.loop.close()


class LimiterCallers(Callers):
    def __init__(self):
        super().__init__()
        self.limiter, self.order = letup.Limiter(2), []

    async def caller(self):
        async with self.limiter:
            await self.stay()

    def entered(self):
        assert len(self.inside) <= self.limiter.limit
        self.order.append(self.tasks.index(asyncio.current_task()))

    @rule(limit=st.integers(1, 4))
    def resize(self, limit):
        self.limiter.resize(limit)

    @rule()
    def nobody_waits_beside_a_free_slot(self):
        self.settle()
        running = sum(not task.done() for task in self.tasks)
        assert (self.limiter.in_flight, self.limiter.waiting) == (
            len(self.inside),
            running - len(self.inside),
        )
        assert len(self.inside) >= min(running, self.limiter.limit)

    @invariant()
    def first_come_first_served(self):
        assert self.order == sorted(self.order)

    def nothing_leaked(self):
        assert (self.limiter.in_flight, self.limiter.waiting) == (0, 0)


class GuardCallers(Callers):
    """It waits for a slot, the rate, the breaker and its backoff, and is cancelled at each."""

    guard = None

    @initialize(wait=st.booleans(), rate=st.sampled_from([None, 2]), timed=st.booleans())
    def make(self, wait, rate, timed):
        self.rate, self.starts = rate, []
        self.guard = letup.Guard(
            on=OSError,
            initial=1,
            concurrency=2,
            rate=rate,
            timeout=700 if timed else None,
            deadline=2000 if timed else None,
            budget={"reserve": 3, "ratio": 0.5, "window": "1000d"},
            breaker={"failures": 2, "cooldown": 500, "wait": wait},
        )

    async def caller(self):
        await self.guard.acall(self.stay)

    def entered(self):
        assert len(self.inside) <= 2
        assert self.guard.stats().breaker != "open"
        if self.rate and self.starts:
            assert self.clock.now - self.starts[-1] >= 1 / self.rate - 0.0051
        self.starts.append(self.clock.now)

    @rule(seconds=st.sampled_from([0.5, 2, 500]))
    def wait(self, seconds):
        self.clock.advance(seconds)

    @precondition(lambda self: self.guard)
    @invariant()
    def counts_agree_and_retries_keep_to_the_budget(self):
        stats = self.guard.stats()
        assert stats.in_flight == len(self.inside)
        assert stats.retries <= 3 + 0.5 * stats.calls

    def nothing_leaked(self):
        if self.guard:
            assert (self.guard.stats().in_flight, self.guard.stats().waiting) == (0, 0)
            self.clock.advance(1000)
            with letup.deadline(5):
                assert self.guard.call(str, "admitted") == "admitted"


TestLimiter, TestGuard = LimiterCallers.TestCase, GuardCallers.TestCase
TestLimiter.settings = TestGuard.settings = settings(max_examples=60, stateful_step_count=50)
