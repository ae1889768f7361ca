"""`hold_slot=True`: a streamed response keeps its slot until it is read, closed or dropped."""

import asyncio
import gc
import queue
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import httpx
import pytest

import letup
from tests.http.clients import AsyncHttpx, AsyncHttpx2, Httpx, Httpx2, Requests, only
from tests.rig.scripted import cut, drip, reply

EVENT = b"data: {}\n\n"
EVENTS = {"Content-Type": "text/event-stream"}

streaming = only(Httpx, AsyncHttpx, Httpx2, AsyncHttpx2, Requests)


@pytest.fixture
def no_collector():
    gc.disable()
    yield
    gc.enable()


def opened(client, url, method="GET"):
    """The streamed response, unread."""
    if isinstance(client, Requests):
        return client.client.request(method, url, stream=True)
    sending = client.client.send(client.client.build_request(method, url), stream=True)
    if not client.is_async:
        return sending
    box = []  # a finished task would keep its result alive

    async def receive():
        box.append(await sending)

    client.runner.run(receive())
    return box.pop()


@pytest.mark.parametrize(("hold", "on"), [(False, None), (True, None), (True, OSError)])
def test_a_streamed_response_can_hold_its_slot(connect, serve, hold, on):
    server, client = serve(200), connect({"concurrency": 1}, hold_slot=hold, on=on)
    guard, seen = client.guard_for(server.url), []

    def look(handler):
        handler.send(200, {"Content-Length": 2}, b"a")
        until = time.monotonic() + (0.03 if hold else 10)
        while guard.stats().in_flight and time.monotonic() < until:
            time.sleep(0.005)
        seen.append(guard.stats().in_flight)
        handler.wfile.write(b"b")

    server.steps = [look]
    for _ in range(2):
        assert client("GET", server.url, stream=True).body == b"ab"
    assert (seen, guard.stats().in_flight) == ([hold, hold], 0)


@streaming
def test_closing_a_response_frees_its_slot(connect, serve):
    server, client = serve(drip()), connect({"concurrency": 1}, hold_slot=True)
    response, guard = opened(client, server.url), client.guard_for(server.url)
    assert guard.stats().in_flight == 1
    client.runner.run(response.aclose()) if client.is_async else response.close()
    assert guard.stats().in_flight == client.checked_out() == 0
    assert response.elapsed.total_seconds() > 0


@streaming
@pytest.mark.parametrize("timeout", [None, 60])
@pytest.mark.parametrize(
    "answer",
    [drip(), drip(piece=EVENT, headers=EVENTS), cut(b"x" * 100, 404)],
    ids=["unread", "read ahead", "broken"],
)
def test_dropping_a_response_frees_its_slot_at_once(connect, serve, no_collector, answer, timeout):
    server, client = serve(answer), connect({"concurrency": 1, "timeout": timeout}, hold_slot=True)
    opened(client, server.url, "POST")
    assert client.guard_for(server.url).stats().in_flight == 0


@streaming
def test_an_error_that_has_arrived_whole_holds_no_slot(connect, serve):
    server, client = serve(reply(404, body=b"why")), connect({"concurrency": 1}, hold_slot=True)
    response = opened(client, server.url)
    assert (client.guard_for(server.url).stats().in_flight, response.text) == (0, "why")


def test_a_stream_that_was_dropped_in_a_cycle_frees_its_slot_for_a_wait(
    serve, no_collector, impatient
):
    import openai

    server = serve(drip(piece=EVENT))
    http = letup.http.httpx2.AsyncClient(letup.Policy(concurrency=1), hold_slot=True)

    async def main():
        async with openai.AsyncOpenAI(base_url=server.url, api_key="a", http_client=http) as sdk:

            async def first_event():
                async for _ in await sdk.chat.completions.create(**question):
                    break

            await first_event()  # by this task
            await asyncio.create_task(first_event())  # and by one that has ended
            await first_event()

    question = {"model": "any", "messages": [], "stream": True}
    asyncio.run(main())
    assert len(server.seen) == 3


def test_a_request_behind_the_callers_own_response_raises(connect, serve, impatient):
    server, client = serve(drip()), connect({"concurrency": 1}, hold_slot=True)

    async def in_a_task():
        session = client.client
        request = session.request if client.name == "aiohttp" else session.stream
        async with request("GET", server.url):
            await session.get(server.url)

    def in_this_thread():
        with closing(opened(client, server.url)):
            client("GET", server.url)

    with pytest.raises(letup.Deadlock, match=f"{server.url}: .* an open stream or response"):
        client.runner.run(in_a_task()) if client.is_async else in_this_thread()
    assert (len(server.seen), client.guard_for(server.url).stats().in_flight) == (1, 0)


@only(AsyncHttpx2)
def test_gathering_more_open_responses_than_slots_raises(connect, serve, impatient):
    server, connected = serve(drip()), connect({"concurrency": 2}, hold_slot=True)
    client = connected.client

    async def main():
        requests = [client.build_request("GET", server.url) for _ in range(3)]
        await asyncio.gather(*(client.send(request, stream=True) for request in requests))

    with pytest.raises(letup.Deadlock, match="All its 2 slots"):
        connected.runner.run(main())


@only(Httpx, Requests)
def test_a_wait_behind_a_response_that_was_handed_to_a_slow_reader_is_served(
    connect, serve, impatient
):
    server, client = serve(drip(), 200), connect({"concurrency": 1}, hold_slot=True)
    responses = queue.Queue()

    def produce():
        responses.put(response := opened(client, server.url))
        return response, client("GET", server.url).status

    with ThreadPoolExecutor() as threads:
        producing = threads.submit(produce)
        time.sleep(8 * impatient)
        responses.get().close()
        assert producing.result()[1] == 200


@pytest.mark.parametrize("keyed", [{}, {"key": "acme", "ceiling": {"concurrency": 1}}])
def test_a_held_slot_is_not_lent_to_a_task_that_outlives_its_attempt(keyed):
    tasks, sent = [], []

    async def body():
        yield b"answer"

    async def answer(request):
        sent.append(request.url.path)
        if len(sent) == 1:  # as a hook or an auth flow may start a task
            tasks.append(asyncio.create_task(guard.using(key=keyed.get("key")).acall(later)))
            await clock.asleep(0.5)
        return httpx.Response(200, content=body())

    async def later():
        return clock.now

    async def main():
        async with client.stream("GET", "/"):
            await clock.asleep(5)
        return await tasks[0]

    client = letup.http.httpx.AsyncClient(
        letup.Policy(concurrency=1, rate="1/s", quotas={"tokens": "9/s"}),
        transport=httpx.MockTransport(answer),
        base_url="http://service.test",
        hold_slot=True,
        **keyed,
    )
    guard = client.guard_for("/").using(cost={"tokens": 1})  # so it waits for the rate
    with letup.testing.virtual_time() as clock:
        assert asyncio.run(main()) == 5.5
