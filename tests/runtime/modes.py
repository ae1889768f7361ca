"""Every way to make one call through a guard, so that a scenario is written once."""

import asyncio
from functools import wraps

import anyio
import trio


def as_async(fn):
    @wraps(fn)
    async def twin(*args):
        return fn(*args)

    return twin


def in_loop(test):
    """Lets a test be an `async def`."""

    @wraps(test)
    def plain(*args, **kwargs):
        return asyncio.run(test(*args, **kwargs))

    return plain


async def together(*functions):
    """Runs async functions side by side on asyncio or trio, and returns their values or errors."""
    results = [None] * len(functions)

    async def run(index):
        try:
            results[index] = await functions[index]()
        except Exception as error:
            results[index] = error

    async with anyio.create_task_group() as group:
        for index in range(len(functions)):
            group.start_soon(run, index)
    return results


async def turns(count=5):
    """Lets every task run until it waits."""
    for _ in range(count):
        await asyncio.sleep(0)


class Script:
    """A function that raises or returns each outcome in turn, and the last one from then on."""

    def __init__(self, *outcomes, clock=None):
        self.outcomes, self.clock = outcomes, clock
        self.calls, self.times = 0, []

    def __call__(self):
        outcome = self.outcomes[min(self.calls, len(self.outcomes) - 1)]
        self.calls += 1
        self.times.append(self.clock and self.clock.now)
        if isinstance(outcome, BaseException | type):
            raise outcome
        return outcome


def decorator(guard, fn):
    return guard(fn)()


def call(guard, fn):
    return guard.call(fn)


def block(guard, fn):
    for attempt in guard.attempts():
        with attempt:
            value = fn()
    return value


def thread_map(guard, fn):
    with guard.map(lambda _: fn(), [0]) as outcomes:
        return _unwrap(*outcomes)


async def async_decorator(guard, fn):
    return await guard(as_async(fn))()


async def acall(guard, fn):
    return await guard.acall(as_async(fn))


async def async_block(guard, fn):
    async for attempt in guard.attempts():
        async with attempt:
            value = fn()
    return value


async def task_map(guard, fn):
    async with guard.amap(as_async(lambda _: fn()), [0]) as outcomes:
        return _unwrap(*[outcome async for outcome in outcomes])


def _on_each_library(*modes):
    def on_trio(mode):
        def run(guard, fn):
            return trio.run(mode, guard, fn)

        run.__name__ = f"{mode.__name__}_on_trio"
        return run

    return [*map(in_loop, modes), *map(on_trio, modes)]


def _unwrap(outcome):
    if outcome.error is not None:
        raise outcome.error
    return outcome.value


BLOCKS = [block, *_on_each_library(async_block)]
FUNCTIONS = [decorator, call, thread_map, *_on_each_library(async_decorator, acall, task_map)]
MODES = [*FUNCTIONS, *BLOCKS]
