import asyncio
import concurrent.futures
import contextlib
import functools
import inspect

import pytest

import letup
from tests.runtime.modes import Script, as_async, in_loop

guard = letup.Guard(on=Exception, initial=0)
limited = letup.Guard(on=Exception, initial=0, concurrency=1)


def generator():
    yield 1


async def async_generator():
    yield 1


def test_a_decorated_function_keeps_its_name_signature_and_kind():
    def read(path, *, fn=None, size=3):
        """Reads."""
        return path, fn, size

    guarded = guard(read)
    assert (guarded.__name__, guarded.__doc__) == ("read", "Reads.")
    assert inspect.signature(guarded) == inspect.signature(read)
    assert guarded("a", size=1) == ("a", None, 1)
    assert guard.call(read, "a", fn=2) == ("a", 2, 3)
    assert inspect.iscoroutinefunction(guard(as_async(read)))


def test_methods_of_every_kind_are_guarded():
    script = Script(*[OSError, "done"] * 4)

    class Client:
        @guard
        def plain(self):
            return type(self), script()

        @guard
        async def later(self):
            return type(self), script()

        @guard
        @classmethod
        def of_class(cls):
            return cls, script()

        @guard
        @staticmethod
        def static():
            return script()

    assert Client().plain() == asyncio.run(Client().later()) == (Client, "done")
    assert (Client().of_class(), Client().static()) == ((Client, "done"), "done")


@in_loop
async def test_async_partials_and_callable_objects_are_awaited():
    script = Script(OSError, "partial", OSError, "object")

    class Fetcher:
        async def __call__(self):
            return script()

    assert await guard(functools.partial(as_async(script)))() == "partial"
    assert await guard(Fetcher())() == "object"


@pytest.mark.parametrize("fn", [generator, async_generator, functools.partial(generator)])
def test_a_generator_function_is_a_type_error_that_says_what_to_do(fn):
    for use in (guard, guard.call, lambda f: guard.map(f, []), lambda f: guard.amap(f, [])):
        with pytest.raises(TypeError, match="guard the call that fetches each item"):
            use(fn)


@pytest.mark.filterwarnings("error", "ignore::ResourceWarning")  # other tests' garbage
@pytest.mark.parametrize("guard", [guard, limited, letup.Guard(on=(), on_result=bool)])
def test_a_plain_function_that_returns_a_coroutine_is_a_type_error(guard):
    guarded = guard(lambda wrap: asyncio.sleep(0) if wrap else 0)
    assert guarded(False) == 0
    with pytest.raises(TypeError, match="acall"):
        guarded(True)
    assert guard.stats().in_flight == 0


@in_loop
async def test_acall_and_amap_retry_a_plain_function_that_returns_a_coroutine():
    fn = as_async(Script(OSError, "first", OSError, "second"))
    assert await guard.acall(lambda: fn()) == "first"
    async with guard.amap(lambda _: fn(), [0]) as outcomes:
        assert [(o.value, o.attempts) async for o in outcomes] == [("second", 2)]


@pytest.mark.parametrize("guard", [guard, limited])
@in_loop
async def test_a_function_with_nothing_to_await_is_called_once_and_raises(guard):
    fn = Script("plain")
    with pytest.raises(TypeError, match="nothing to await"):
        await guard.acall(fn)
    async with guard.amap(lambda _: fn(), [0]) as outcomes:
        assert ["nothing to await" in str(o.error) async for o in outcomes] == [True]
    assert (fn.calls, guard.stats().in_flight) == (2, 0)


@pytest.mark.filterwarnings("error", "ignore::ResourceWarning")  # other tests' garbage
@in_loop
async def test_a_result_given_in_place_of_its_function_is_a_type_error():
    with pytest.raises(TypeError, match="rather than its result"):
        await guard.acall(asyncio.sleep(0))
    with pytest.raises(TypeError, match="acall"):
        guard.call(asyncio.sleep, 0)


def test_retry_without_brackets_names_the_missing_keyword():
    with pytest.raises(TypeError, match="'on'"):
        letup.retry(generator)


def passing_on(fn):
    return functools.wraps(fn)(lambda: fn())


def items():
    yield 1


async def async_items():
    yield 1


@pytest.mark.parametrize("each", [guard, limited])
@pytest.mark.parametrize(
    ("fn", "message"),
    [
        (passing_on(items), "is a generator function"),
        (passing_on(async_items), "is a generator function"),
        (contextlib.contextmanager(items), "gives a context manager"),
        (contextlib.asynccontextmanager(async_items), "gives a context manager"),
    ],
)
def test_a_generator_function_under_a_decorator_is_a_type_error(each, fn, message):
    with pytest.raises(TypeError, match=message):
        each(fn)()


def test_a_decorator_that_collects_a_generators_items_is_accepted():
    assert guard(functools.wraps(items)(lambda: list(items())))() == [1]


class Call:
    def __await__(self):
        yield


@pytest.mark.parametrize("each", [guard, limited])
@pytest.mark.parametrize(
    ("make", "message"),
    [
        (Call, "something to await.*acall"),
        (concurrent.futures.Future, r"a future.*result\(\)"),
        (lambda: (item for item in "ab"), "returns a generator"),
        (async_generator, "returns a generator"),
    ],
)
def test_a_plain_function_that_returns_unfinished_work_is_a_type_error(each, make, message):
    with pytest.raises(TypeError, match=message):
        each.call(lambda: make())
    assert each.stats().in_flight == 0


def test_a_block_under_on_result_is_a_type_error():
    with pytest.raises(TypeError, match=r"on_result.*guard\.call"):
        letup.Guard(on=OSError, on_result=bool).attempts()


@pytest.mark.parametrize("fn", [generator, async_generator])
@in_loop
async def test_acall_says_what_to_do_with_a_generator_function(fn):
    with pytest.raises(TypeError, match="guard the call that fetches each item"):
        await guard.acall(fn)
