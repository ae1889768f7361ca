"""No guard, timeout or hedge repeats a request that is not known to be safe."""

import asyncio
import io
import types
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date
from functools import partial
from random import Random

import aiohttp
import httpx
import pytest

import letup
from letup.testing import virtual_time
from tests.rig.scripted import refusing, reply

URL = "https://api.example"
GLOBAL_KEY = "0b9f6c1e-57aa-4d02-9c3b-5e1f7a2d8c44"


class Server:
    """Answers with `status`. An async request takes 10 s of the clock `slow_on`."""

    def __init__(self, status=200, slow_on=None):
        self.status, self.clock, self.keys = status, slow_on, []

    def answer(self, request):
        self.keys.append(request.headers.get("Idempotency-Key"))
        return httpx.Response(self.status, text=str(len(self.keys)))

    async def answer_later(self, request):
        response = self.answer(request)
        if self.clock:
            await self.clock.asleep(10)
        return response

    def client(self, **arguments):
        transport = httpx.MockTransport(self.answer)
        return letup.http.httpx.Client(letup.Policy(retries=0), transport=transport, **arguments)

    def async_client(self):
        return letup.http.httpx.AsyncClient(transport=httpx.MockTransport(self.answer_later))

    def plain_client(self):
        return httpx.Client(transport=httpx.MockTransport(self.answer))


@pytest.fixture
def clock():
    with virtual_time() as clock:
        yield clock


def guard(on=Exception, **settings):
    return letup.Guard(on=on, **{"initial": 0, "retries": 2, **settings})


@pytest.mark.parametrize("settings", [{}, {"concurrency": 2}, {"nested": "retry"}], ids=str)
@pytest.mark.parametrize(("status", "posts"), [(200, 1), (500, 1), (401, 3), (429, 3)])
def test_any_failure_after_a_post_that_may_have_acted_ends_the_call(settings, status, posts):
    server = Server(status)

    @guard(**settings)
    def pay_and_fail():
        guard().call(server.client().post, URL)
        raise ConnectionError

    with pytest.raises(ConnectionError) as caught:
        pay_and_fail()
    assert len(server.keys) == posts
    assert ("not safe to repeat" in caught.value.__notes__[0]) == (posts == 1)


def test_a_post_before_the_call_does_not_count():
    server, failures = Server(), iter([ConnectionError])
    server.client().post(URL)

    @guard()
    def fail_once():
        for failure in failures:
            raise failure

    fail_once()


@pytest.mark.parametrize("where", ["client", "guard"])
def test_the_user_may_declare_the_post_idempotent(where):
    server, on = Server(500), letup.http.Classifier(idempotent=True)
    client = server.client(**{"on": on} if where == "client" else {})
    with suppress(httpx.HTTPError):
        guard(on if where == "guard" else Exception).call(
            lambda: client.post(URL).raise_for_status()
        )
    assert len(server.keys) == 3


def test_it_is_seen_from_a_task_a_pool_and_a_map():
    server = Server(500)

    def post(_=None):
        return server.client().post(URL).raise_for_status()

    def in_a_pool():
        with ThreadPoolExecutor(1) as pool:
            pool.submit(post).result()

    def in_a_map():
        with guard().map(post, [1]) as outcomes:
            list(outcomes)
        raise ConnectionError

    async def in_a_task():
        await asyncio.gather(guard().acall(server.async_client().post, URL))
        raise ConnectionError

    for call in (guard()(in_a_pool), guard()(in_a_map), lambda: asyncio.run(guard()(in_a_task)())):
        server.keys.clear()
        with pytest.raises((httpx.HTTPError, ConnectionError)):
            call()
        assert len(server.keys) == 1


def test_a_post_in_one_task_does_not_stop_the_retries_of_another(clock):
    server, attempts = Server(), []

    @guard()
    async def fail():
        attempts.append(await clock.asleep(1))
        raise ConnectionError

    async def main():
        await asyncio.gather(fail(), server.async_client().post(URL), return_exceptions=True)

    asyncio.run(main())
    assert len(attempts) == 3


def test_what_an_inner_guard_found_unsafe_is_not_retried_by_an_outer_one():
    server, inner = Server(500), guard(letup.http.classify)
    with pytest.raises(letup.GaveUp):
        guard().call(inner.call, server.plain_client().post, URL)
    assert len(server.keys) == 1


def test_a_timeout_does_not_repeat_a_slow_post(clock):
    server = Server(slow_on=clock)
    with pytest.raises(letup.AttemptTimeout):
        asyncio.run(guard(ConnectionError, timeout=3).acall(server.async_client().post, URL))
    assert len(server.keys) == 1


@pytest.mark.parametrize("waits", [(2, 2), (5, 1), (0, 0)], ids=["first", "second", "at once"])
def test_of_two_hedged_copies_one_posts_and_gives_the_result(clock, waits):
    server, waits, handled = Server(slow_on=clock), iter(waits), []

    @guard(hedge=1)
    async def pay():
        await clock.asleep(next(waits))
        try:
            return (await server.async_client().post(URL)).text
        except Exception as error:
            handled.append(error)

    assert asyncio.run(pay()) == "1"
    assert (len(server.keys), handled) == (1, [])


def test_a_post_with_the_callers_key_is_hedged(clock):
    server = Server(slow_on=clock)
    post = partial(server.async_client().post, URL, headers={"Idempotency-Key": GLOBAL_KEY})
    asyncio.run(guard(hedge=1).acall(post))
    assert server.keys == [GLOBAL_KEY] * 2


def test_a_stream_that_resumes_repeats_nothing():
    server = Server()

    def items(after=0):
        yield int(server.client().post(URL).text)
        if not after:
            raise ConnectionError

    with guard().stream(items, resume=items) as stream:
        assert list(stream) == [1, 2]


@dataclass(slots=True)
class Order:
    id: uuid.UUID
    number: int = 4711
    price: float = 9.5
    day: date = date(2025, 3, 9)
    items: list = field(default_factory=lambda: [815])


@pytest.mark.parametrize("client", [Server.plain_client, Server.client])
@pytest.mark.parametrize(
    ("make_key", "posts"),
    [
        (lambda order: "order-17", 3),
        (lambda order: f"charge-{order.id}", 3),
        (lambda order: order.id.hex, 3),
        (lambda order: GLOBAL_KEY, 3),
        (lambda order: f"fee-{order.number:06}-v2", 3),
        (lambda order: f"order{order.number}/{order.price}/{order.day}/{order.id.hex[3:9]}", 3),
        (lambda order: f"item-{order.items[0]}", 3),
        (lambda order: f"pay-{Random(1).randrange(10**6)}", 1),
        (lambda order: f"{0xADFBD0:x}", 1),
        (lambda order: str(uuid.uuid4()), 1),
        (lambda order: f"{order.id}-{uuid.uuid4().hex}", 1),
    ],
    ids=[
        "plain",
        "argument",
        "argument in hex",
        "global",
        "padded",
        "several",
        "from a list",
        "short number",
        "short hex",
        "new",
        "partly new",
    ],
)
def test_a_key_counts_only_if_the_retry_will_have_it(client, make_key, posts):
    server = Server(500)

    @guard(letup.http.classify)
    def pay(order):
        client(server).post(URL, headers={"Idempotency-Key": make_key(order)}).raise_for_status()

    with pytest.raises(httpx.HTTPError):
        pay(Order(uuid.UUID("9d1c4e7a-33b0-4f6e-8a52-71c0d2e9b6f3")))
    assert (len(server.keys), len(set(server.keys))) == (posts, 1)


def test_a_retry_with_another_key_is_not_sent():
    server, tries = Server(500), {"count": 0}

    @guard(retries=5)
    def pay():
        tries["count"] += 1
        headers = {"Idempotency-Key": f"order-{tries['count']}"}
        server.client().post(URL, headers=headers).raise_for_status()

    with pytest.raises(letup.InDoubt, match="another idempotency key"):
        guard().call(pay)
    assert (server.keys, tries["count"]) == (["order-1"], 2)


def test_a_retry_may_go_on_to_a_further_key():
    server, failures = Server(), [ConnectionError]

    @guard()
    def pay_and_ship(order):
        for step in ("pay", "ship"):
            server.client().post(URL, headers={"Idempotency-Key": f"{step}-{order}"})
            if failures:
                raise failures.pop()

    pay_and_ship(17)
    assert server.keys == ["pay-17", "pay-17", "ship-17"]


@pytest.mark.parametrize(("made_before", "posts"), [(True, 3), (False, 1)])
def test_a_block_keeps_a_key_that_was_made_before_it(made_before, posts):
    server, key = Server(500), str(uuid.uuid4())
    with suppress(httpx.HTTPError):
        for attempt in guard(letup.http.classify).attempts():
            with attempt:
                key = key if made_before else str(uuid.uuid4())
                server.plain_client().post(URL, headers={"Idempotency-Key": key}).raise_for_status()
    assert len(server.keys) == posts


class SdkError(Exception):
    def __init__(self, **fields):
        vars(self).update(fields)


@pytest.mark.parametrize("keeps_cause", [True, False])
@pytest.mark.parametrize(
    "fields",
    [
        {"status_code": 429},
        {"http_status": 429, "headers": {}},
        {"status_code": 429, "body": {"code": "rate_limit_exceeded"}},
    ],
    ids=str,
)
def test_a_refusal_is_seen_through_an_sdks_error(fields, keeps_cause):
    request, error = httpx.Request("POST", URL), SdkError(**fields)
    response = httpx.Response(429, headers={"Retry-After": "7"}, request=request)
    error.__cause__ = SdkError(response=response) if keeps_cause else None
    assert letup.http.classify(error) == letup.Throttled(7 if keeps_cause else None)


def test_a_status_that_an_sdk_gives_to_a_failed_connection_hides_nothing():
    with refusing() as url, pytest.raises(httpx.ConnectError) as caught:
        httpx.post(url, verify=False)
    error = SdkError(status_code=500)
    error.__cause__ = caught.value
    assert letup.http.classify(error) == letup.Transient()


def test_on_result_is_always_asked_and_decides_of_an_unknown_request():
    replies = (types.SimpleNamespace(status=status, headers={}) for status in (503, 200))
    asked = []
    ask = guard(
        letup.http.classify, on_result=lambda it: asked.append(it.status) or it.status > 200
    )
    assert (ask.call(lambda: next(replies)).status, asked) == (200, [503, 200])


def test_on_result_cannot_repeat_a_post_that_is_in_doubt():
    server = Server(503)
    with pytest.raises(letup.GaveUp):
        guard(letup.http.classify, on_result=bool).call(server.plain_client().post, URL)
    assert len(server.keys) == 1


BUSY = reply(503, body=b"x" * 1_000_000)


@pytest.mark.parametrize("how", ["returned", "raised", "in a thread"])
def test_a_discarded_response_frees_its_connection_after_before_retry(serve, how):
    server, was_closed = serve(BUSY, BUSY, reply(200, body=b"done")), []
    retrying = guard(
        letup.http.classify,
        before_retry=lambda it, *_: was_closed.append(getattr(it, "response", it).is_closed),
    )
    limits, timeout = httpx.Limits(max_connections=1), httpx.Timeout(20, pool=0.1)
    with httpx.Client(limits=limits, timeout=timeout, verify=False) as client:

        def get():
            response = client.send(client.build_request("GET", server.url), stream=True)
            return response.raise_for_status() if how == "raised" else response

        if how == "in a thread":
            response = asyncio.run(retrying.acall(asyncio.to_thread, get))
        else:
            response = retrying.call(get)
        assert (response.read(), was_closed) == (b"done", [False, False])


def test_so_does_an_async_one_and_the_last_stays_open(serve):
    url, retrying = serve(BUSY).url, guard(letup.http.classify, timeout=5)

    async def main():
        limits, connector = httpx.Limits(max_connections=1), aiohttp.TCPConnector(limit=1)
        async with (
            httpx.AsyncClient(limits=limits, verify=False) as client,
            aiohttp.ClientSession(connector=connector) as session,
        ):
            with pytest.raises(letup.GaveUp) as first:
                await retrying.acall(client.send, client.build_request("GET", url), stream=True)
            with pytest.raises(letup.GaveUp) as second:
                await retrying.acall(session.get, url)
            return await first.value.value.aread(), await second.value.value.read()

    assert [len(body) for body in asyncio.run(main())] == [1_000_000] * 2


def test_a_rejected_value_that_is_no_response_stays_open():
    log, ready = io.StringIO(), iter([False, True])
    assert not guard(on_result=lambda _: not next(ready)).call(lambda: log).closed
