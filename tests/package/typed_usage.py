"""Only type-checked, never run. Under --strict, an ignore that is not needed is itself an error."""

from collections.abc import AsyncIterator, Coroutine
from datetime import timedelta
from typing import Any, assert_type

import letup

api = letup.Guard(letup.Policy(cap="1m"), on=letup.http.classify, deadline=timedelta(seconds=5))


@letup.retry(on=(OSError, KeyError), retries=3)
def read(path: str, *, size: int = 0) -> bytes:
    return path.encode()[:size]


@api
async def get(url: str) -> int:
    return len(url)


class Client:
    @api
    def name(self, key: int) -> str:
        return str(key)


async def right() -> None:
    assert_type(read("a", size=1), bytes)
    work: Coroutine[Any, Any, int] = get("a")
    await work
    assert_type(await get("a"), int)
    assert_type(Client().name(1), str)
    assert_type(api.call(read, "a", size=1), bytes)
    assert_type(await api.acall(get, "a"), int)
    kept: list[letup.Outcome[str, int]] = []
    async with api.amap(get, ["a"]) as outcomes:
        async for outcome in outcomes:
            kept.append(outcome)
            if outcome.error is None:
                assert_type(outcome.value, int)
            else:
                assert_type(outcome.error, BaseException)
    with api.map(read, ["a"]) as results:
        assert_type(next(results).value, bytes | None)
    for attempt in api.attempts():
        with attempt:
            assert_type(attempt.number, int)
    assert_type(await api.using(cost={"tokens": 5}, key="a", priority=1).acall(get, "a"), int)
    with api.stream(letters, resume=letters) as words:
        assert_type(next(words), str)
    async with api.astream(numbers) as items:
        assert_type(await anext(items), int)


def letters(after: str = "") -> list[str]:
    return ["a"]


async def numbers() -> AsyncIterator[int]:
    yield 1


def may_repeat(error: Exception) -> bool:
    failure = letup.http.classify(error)
    if not failure or not failure.repeat:
        return False
    assert_type(failure.after, float | None)
    return True


async def wrong() -> None:
    read(1)  # type: ignore[arg-type]
    read("a", sise=1)  # type: ignore[call-arg]
    await get()  # type: ignore[call-arg]
    Client().name("a")  # type: ignore[arg-type]
    api.call(read, 1)  # type: ignore[arg-type]
    await api.acall(read, "a")  # type: ignore[arg-type]
    api.using(rate=5)  # type: ignore[call-arg]
    letup.Guard(retries=3)  # type: ignore[call-arg]
    letup.Guard(on=OSError, retrys=3)  # type: ignore[call-arg]
    letup.Policy(jitter="ful")  # type: ignore[arg-type]
