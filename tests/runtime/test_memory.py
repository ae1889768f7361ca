"""What a call that has ended keeps alive."""

import asyncio
import gc
import weakref
from contextvars import copy_context

import pytest

import letup


class Body:
    """Stands for a large argument or result."""


@pytest.fixture(autouse=True)
def no_collector():
    gc.disable()
    yield
    gc.enable()


async def by_call(guard, fn, body):
    await guard.acall(fn, body)


async def by_block(guard, fn, body):
    async for attempt in guard.attempts():
        async with attempt:
            await fn(body)


async def by_stream(guard, fn, body):
    async with guard.astream(fn, body) as items:
        await anext(items)


@pytest.mark.parametrize("style", [by_call, by_block, by_stream])
def test_a_context_that_outlives_its_attempt_does_not_keep_the_arguments(style):
    guard, contexts = letup.Guard(on=OSError, concurrency=1, timeout=60), []

    async def connect(body):
        contexts.append(copy_context())  # as a pooled connection or a background task does
        return [1]

    async def main():
        alive = weakref.ref(body := Body())
        await style(guard, connect, body)
        del body
        return alive()

    assert asyncio.run(main()) is None


def test_the_result_of_a_hedged_call_is_freed_when_it_is_dropped(clock):
    latencies = iter([9, 1])

    @letup.Guard(on=OSError, hedge=1)
    async def ask():
        await clock.asleep(next(latencies))
        return Body()

    async def main():
        return weakref.ref(await ask())()

    assert asyncio.run(main()) is None
