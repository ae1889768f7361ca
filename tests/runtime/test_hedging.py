import asyncio
from contextlib import suppress
from functools import partial

import anyio
import pytest

import letup


class Service:
    """Each attempt takes the next of `plans`: its seconds, and then its value or error."""

    def __init__(self, clock, *plans):
        self.clock, self.plans = clock, list(plans)
        self.starts, self.running = [], 0

    async def ask(self):
        seconds, outcome = self.plans[len(self.starts)]
        self.starts.append(self.clock.now)
        self.running += 1
        try:
            await self.clock.asleep(seconds)
        finally:
            self.running -= 1
        if isinstance(outcome, type):
            raise outcome
        return outcome


@pytest.mark.parametrize(
    ("plans", "value", "starts", "end"),
    [
        ([(0.5, "first")], "first", [0], 0.5),
        ([(9, "first"), (1, "second")], "second", [0, 1], 2),
        ([(2, "first"), (9, "second")], "first", [0, 1], 2),
        ([(2, OSError), (3, "second")], "second", [0, 1], 4),
        ([(4, "first"), (1, OSError)], "first", [0, 1], 4),
        ([(4, "first"), (1, "busy")], "first", [0, 1], 4),
        ([(2, OSError), (2, OSError), (0.5, "retry")], "retry", [0, 1, 3], 3.5),
        ([(99, "first"), (99, "second"), (0.5, "retry")], "retry", [0, 1, 10], 10.5),
    ],
)
def test_the_first_good_answer_wins_and_the_other_is_cancelled(
    clock, arun, plans, value, starts, end
):
    guard = letup.Guard(
        on=OSError, on_result="busy".__eq__, hedge="1s", concurrency=2, initial=0, timeout=10
    )
    service = Service(clock, *plans)
    assert arun(guard(service.ask)) == value
    assert (service.starts, clock.now, service.running) == (starts, end, 0)
    stats = guard.stats()
    assert (stats.in_flight, stats.attempts, stats.hedges) == (0, len(starts), len(starts) > 1)


@pytest.mark.parametrize(
    "limit",
    [
        {"concurrency": 1},
        {"rate": "1/min"},
        {"budget": {"ratio": 0, "reserve": 0}},
        {"ceiling": {"concurrency": 1}, "key": "a"},
    ],
)
def test_there_is_no_second_copy_without_a_free_permit_and_budget(clock, arun, limit):
    service = Service(clock, (9, "first"))
    assert arun(letup.Guard(on=OSError, hedge=1, **limit)(service.ask)) == "first"
    assert service.starts == [0]


def test_a_final_error_ends_both_copies(clock, arun):
    service = Service(clock, (9, "first"), (1, ValueError))
    with pytest.raises(ValueError, match=r"^$"):
        arun(letup.Guard(on=OSError, hedge=1)(service.ask))
    assert (clock.now, service.running) == (2, 0)


def test_a_loser_that_finished_is_closed(clock, arun):
    class Reply:
        closed = False

        async def aclose(self):
            self.closed = True

    bad, good = Reply(), Reply()
    guard = letup.Guard(on=OSError, on_result=lambda reply: reply is bad, hedge=1)
    assert arun(guard(Service(clock, (2, bad), (2, good)).ask)) is good
    assert (bad.closed, good.closed) == (True, False)


def test_cancelling_the_caller_cancels_both_copies_and_has_no_fallback(clock, arun):
    service, fallbacks = Service(clock, (9, "first"), (9, "second")), []
    guard = letup.Guard(on=Exception, hedge=1, concurrency=2, fallback=fallbacks.append)

    async def main():
        async with anyio.create_task_group() as group:
            group.start_soon(guard.acall, service.ask)
            await clock.asleep(2)
            group.cancel_scope.cancel()

    arun(main)
    assert (service.starts, service.running, fallbacks) == ([0, 1], 0, [])
    assert guard.stats().in_flight == 0


def test_each_copy_pays_and_the_winner_settles_its_own_cost(clock, arun):
    guard = letup.Guard(on=OSError, hedge=1, quotas={"tokens": "1000/9000d"}, cost={"tokens": 100})
    service = Service(clock, (9, 50), (1, 30))

    async def ask():
        letup.settle(tokens=await service.ask())

    arun(partial(guard.acall, ask))
    assert round(guard.stats().quotas["tokens"]) == 870


def test_a_loser_that_ends_together_with_the_winner_is_not_classified(clock, arun):
    guard = letup.Guard(on=OSError, on_result=lambda it: it == "spent" and letup.Fatal(), hedge=1)
    replies = iter(["good", "spent"])

    async def main():
        both_running = anyio.Event()

        async def ask(_):
            if clock.now:
                both_running.set()
            with anyio.CancelScope(shield=True), suppress(anyio.get_cancelled_exc_class()):
                await both_running.wait()
            return next(replies)

        async with guard.amap(ask, [0]) as outcomes:
            return [outcome.value async for outcome in outcomes], outcomes.stopped

    assert arun(main) == (["good"], False)


def test_an_answer_at_the_deadline_is_saved_although_the_other_copy_ran_out(clock, tmp_path):
    guard, starts = letup.Guard(on=OSError, hedge=1, deadline=5), []

    async def ask(_):
        starts.append(clock.now)
        with suppress(*[asyncio.CancelledError] * (len(starts) == 1)):
            await clock.asleep(9)
        return "partial answer"

    async def main():
        async with guard.amap(ask, [0], journal=tmp_path / "run.db") as outcomes:
            return [outcome.value async for outcome in outcomes]

    assert asyncio.run(main()) == asyncio.run(main()) == ["partial answer"]
    assert starts == [0, 1]


def test_a_copy_that_is_not_safe_to_repeat_ends_the_retries_although_it_lost(clock, arun):
    guard = letup.Guard(on=lambda it: letup.Transient(repeat=type(it) is OSError), hedge=1)
    service = Service(clock, (2, TimeoutError), (2, OSError), (0, "again"))
    with pytest.raises(OSError, match="not safe to repeat"):
        arun(guard(service.ask))
