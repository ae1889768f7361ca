import asyncio

import httpx
import pytest
import requests

import letup
from tests.rig.scripted import drip, reply, scripted, stall

DAILY = {"tokens": "1000/1000d"}


def test_a_key_function_gives_each_tenant_a_breaker(connect, serve):
    server = serve(500, 200)
    client = connect({"breaker": {"failures": 1}}, key=lambda request: request.headers["Tenant"])
    assert client("GET", server.url, headers={"Tenant": "a"}).status == 500
    assert client("GET", server.url, headers={"Tenant": "b"}).status == 200
    with pytest.raises(letup.CircuitOpen):
        client("GET", server.url, headers={"Tenant": "a"})


def test_each_attempt_pays_the_requests_cost_until_a_response_gives_the_real_one(connect, serve):
    server = serve(503, reply(200, {"Used": "30"}))
    client = connect(
        {"quotas": DAILY},
        cost=lambda request: {"tokens": int(request.headers["Most"])},
        usage=lambda response: {"tokens": int(response.headers["Used"])},
    )
    client("GET", server.url, headers={"Most": "200"})
    assert round(client.guard_for(server.url).stats().quotas["tokens"]) == 770


def test_a_request_that_was_never_sent_is_refunded(connect):
    with scripted(200) as server:
        url = server.url
    client = connect({"quotas": DAILY}, cost={"tokens": 100})
    with pytest.raises(client.errors):
        client("GET", url)
    assert round(client.guard_for(url).stats().quotas["tokens"]) == 1000


def test_a_request_inside_a_call_of_its_guard_has_that_calls_key_and_charge(connect, serve):
    guard = letup.Guard(
        on=letup.http.classify, quotas=DAILY, concurrency=1, cost=lambda method, url: {"tokens": 7}
    )
    tenant = guard.using(key="a")
    assert connect(guard=guard)("GET", serve(200).url, wrap=tenant).status == 200
    assert [round(it.stats().quotas["tokens"]) for it in (tenant, guard)] == [993, 1000]


def test_before_retry_can_change_the_request(connect, serve):
    def refresh(response, number, request):
        request.headers["Token"] = f"new-{number}"

    server = serve(503, 200)
    connect(before_retry=refresh)("GET", server.url, headers={"Token": "old"})
    assert [seen.headers["Token"] for seen in server.seen] == ["old", "new-1"]


def test_a_slow_request_is_hedged_only_if_it_is_async_and_safe_to_repeat(connect, serve):
    client = connect(hedge="10ms")
    server = serve(stall if client.is_async else drip(pieces=4), reply(200, body=b"...."))
    assert client("GET", server.url).body == b"...."
    assert (len(server.seen), client.checked_out()) == (1 + client.is_async, 0)
    for wrap in (None, letup.Guard(on=OSError, hedge="50ms")):
        server = serve(drip(pieces=6))
        client("POST", server.url, body=b"pay", wrap=wrap)
        assert len(server.seen) == 1


@pytest.mark.parametrize("on_session", [False, True])
def test_requests_runs_its_auth_afresh_for_each_attempt(serve, on_session):
    server, nonces, hooked = serve(503, 503, 200), iter("123"), []

    def sign(request):
        assert "Signature" not in request.headers
        request.headers["Signature"] = nonce = next(nonces)
        request.prepare_url(request.url, {"nonce": nonce})
        request.register_hook("response", lambda *_, **__: hooked.append(nonce))
        return request

    with letup.http.requests.Session(letup.Policy(initial=0)) as session:
        session.auth = sign if on_session else None
        request = requests.Request("GET", server.url, auth=None if on_session else sign)
        prepared = session.prepare_request(request)
        prepared.headers["Later"] = "kept"
        session.send(prepared)
    sent = [
        (it.target.partition("?")[2], it.headers["Signature"], it.headers["Later"])
        for it in server.seen
    ]
    assert (sent, hooked) == ([(f"nonce={n}", n, "kept") for n in "123"], list("123"))


def test_the_caller_gets_the_winners_response_when_both_copies_end_together():
    statuses = iter([402, 200])

    def on(response):
        return response.status_code == 402 and letup.Fatal()

    async def main():
        answers = [asyncio.Event(), asyncio.Event()]
        waiting = iter(answers)

        async def answer(request):
            event = next(waiting)
            if event is answers[1]:
                for each in answers:
                    asyncio.get_running_loop().call_soon(each.set)
            await event.wait()
            return httpx.Response(next(statuses))

        transport = httpx.MockTransport(answer)
        async with letup.http.httpx.AsyncClient(transport=transport, on=on, hedge="1ms") as client:
            return await client.get("http://service.test")

    assert asyncio.run(main()).status_code == 402
