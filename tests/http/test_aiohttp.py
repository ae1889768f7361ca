"""What is particular to aiohttp."""

import asyncio
import gzip

import aiohttp
import pytest

import letup
from tests.rig.scripted import hang_up, reply, stall


def guarded(**settings):
    return letup.http.aiohttp.middleware(letup.Policy(**{"initial": 0, "retries": 2, **settings}))


def get(url, middlewares, wrap=lambda ask: ask, **options):
    async def ask():
        async with (
            aiohttp.ClientSession(middlewares=middlewares, **options) as session,
            session.get(url) as response,
        ):
            return response.status

    return asyncio.run(wrap(ask)())


def test_the_sessions_total_timeout_ends_the_retries(serve):
    server, middleware = serve(stall), guarded()
    with pytest.raises(TimeoutError):
        get(server.url, [middleware], timeout=aiohttp.ClientTimeout(total=0.1))
    assert middleware.guard_for(server.url).stats().attempts <= 1


def test_a_session_that_raises_for_status_is_not_retried_from_above(serve):
    server, outer = serve(503), letup.Guard(on=letup.http.classify, initial=0)
    with pytest.raises(aiohttp.ClientResponseError):
        get(server.url, [guarded()], outer, raise_for_status=True)
    assert len(server.seen) == 3


def test_with_no_retries_not_even_aiohttp_sends_again(serve):
    server = serve(hang_up)
    with pytest.raises(aiohttp.ServerDisconnectedError):
        get(server.url, [guarded(retries=0)], timeout=aiohttp.ClientTimeout(total=None))
    assert len(server.seen) == 1


def test_an_outer_middleware_may_itself_ask_again(serve):
    async def once_more(request, handler):
        try:
            return await handler(request)
        except aiohttp.ClientError:
            return await handler(request)

    assert get(serve(hang_up, 200).url, [once_more, guarded(retries=0)]) == 200


def test_a_task_goes_on_to_other_requests_after_a_failure(serve):
    server = serve(hang_up, 200)

    async def ask_twice():
        async with aiohttp.ClientSession(middlewares=[guarded(retries=0)]) as session:
            with pytest.raises(aiohttp.ServerDisconnectedError):
                await session.post(server.url)
            async with session.post(server.url) as response:
                return response.status

    assert asyncio.run(ask_twice()) == 200


def test_an_inner_middleware_runs_for_each_attempt(serve):
    server, tokens = serve(503, 200), iter("12")

    async def sign(request, handler):
        request.headers["Authorization"] = next(tokens)
        return await handler(request)

    assert get(server.url, [guarded(), sign]) == 200
    assert [seen.headers["Authorization"] for seen in server.seen] == ["1", "2"]


def test_a_session_that_does_not_decompress_still_has_its_bodies_read(serve):
    headers = {"Content-Type": "application/json", "Content-Encoding": "gzip"}
    bodies = [b'{"error": {"code": 429}}', b'{"answer": 42}']
    server = serve(*(reply(200, headers, gzip.compress(it)) for it in bodies))
    assert get(server.url, [guarded()], auto_decompress=False) == 200
    assert len(server.seen) == 2
