import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.proxy.calling import Caller, Held, answer, head
from tests.rig.proxy import proxy, until
from tests.rig.scripted import reply, scripted


def test_a_long_pause_is_told_at_once_and_holds_only_its_credential(serve):
    caller = serve(reply(429, {"Retry-After": "600"}, b"daily limit"), 200)
    first, second = caller.ask("POST"), caller.ask("POST")
    assert (first.body, first.headers["Retry-After"]) == (b"daily limit", "600")
    assert (second.status, second.problem, len(caller.seen)) == (429, "max_wait", 1)
    assert 570 <= int(second.headers["Retry-After"]) <= 601
    assert Caller(caller.proxy, credential="Bearer other").ask().status == 200


def test_a_wait_that_only_the_body_states_becomes_retry_after(serve):
    body = b'{"error": {"message": "Please try again in 300s."}}'
    response = serve(reply(429, body=body)).ask("POST")
    assert response.problem == "max_wait"
    assert 270 <= int(response.headers["Retry-After"]) <= 301


def test_max_wait_ends_waits_and_no_attempt():
    held = Held()
    flags = ["--concurrency", 1, "--max-wait", "300ms"]
    with scripted(held) as upstream, proxy(upstream.url, *flags) as running:
        caller = Caller(running)
        first = caller.start("POST")
        running.await_status(in_flight=1)
        began = time.monotonic()
        late = [answer(it) for it in [caller.start("POST") for _ in range(7)]]
        assert time.monotonic() - began >= 0.3
        assert {(it.status, it.problem) for it in late} == {(429, "max_wait")}
        held.release()
        assert (answer(first).body, len(upstream.seen)) == (b"done", 1)


def test_a_caller_that_comes_back_after_retry_after_is_served():
    flags = ["--quota", "requests=2/2s", "--max-wait", "500ms", "--no-adaptive"]
    with scripted(200) as upstream, proxy(upstream.url, *flags) as running:
        caller = Caller(running)
        refused = next(it for it in iter(caller.ask, None) if it.status == 429)
        assert int(refused.headers["Retry-After"]) <= 3
        time.sleep(int(refused.headers["Retry-After"]))
        assert caller.ask().status == 200


@pytest.mark.slow
def test_a_stream_holds_its_slot_until_it_ends(tmp_path):
    held = Held()
    with scripted(held.events, 201) as upstream, proxy(upstream.url, "--concurrency", 1) as running:
        caller = Caller(running)
        with head(caller.start("POST")) as stream:
            second = caller.start("POST")
            running.await_status(in_flight=1, waiting=1)
            time.sleep(3.5)  # longer than a wait lasts that the guard takes for a deadlock
            assert len(upstream.seen) == 1
            held.release()
            assert stream.read() == b"data: 1\n\ndata: 2\n\n"
        assert answer(second).status == 201


@pytest.mark.parametrize("agent", ["batch", "another program"])
def test_one_request_passes_a_batch_with_the_same_credential_and_a_full_queue(agent):
    held, size = Held(), 300
    flags = ["--concurrency", 1, "--max-waiting", size]
    with scripted(held) as upstream, proxy(upstream.url, *flags) as running:
        batch = Caller(running, credential="Bearer a", agent="batch")
        connections = [batch.start("GET", "/batch")]
        running.await_status(in_flight=1)
        connections += [batch.start("GET", "/batch") for _ in range(size + 5)]
        running.await_status(waiting=size, turned_away=5)
        time.sleep(0.3 * (agent == "batch"))
        single = Caller(running, credential="Bearer a", agent=agent).start("GET", "/single")
        running.await_status(waiting=size, turned_away=6)
        held.release(size + 1)
        assert answer(single).status == 200
        refused = [it for it in map(answer, connections) if it.status != 200]
    assert [it.target for it in upstream.seen].index("/single") <= 10
    assert [(it.status, it.problem) for it in refused] == [(429, "queue_full")] * 6
    assert all(1 <= int(it.headers["Retry-After"]) <= 61 for it in refused)


@pytest.mark.parametrize("chunked", [False, True])
def test_a_body_over_the_limit_is_refused(serve, chunked):
    caller, size = serve(200), 3_000_001
    if chunked:
        connection = caller.start("POST", headers={"Transfer-Encoding": "chunked"})
        connection.sendall(b"%x\r\n" % size + b"x" * size)
    else:
        connection = caller.start(
            "POST", headers={"Content-Length": size, "Expect": "100-continue"}
        )
    assert (answer(connection).problem, caller.seen) == ("body_too_large", [])


def test_a_body_that_is_cut_short_is_never_sent(serve):
    caller = serve(200)
    before = caller.proxy.status()
    with caller.start("POST", "/cut", headers={"Content-Length": 500_000}) as connection:
        connection.sendall(b"x" * 200_000)
        until(lambda: caller.proxy.status()["requests"] > before["requests"])
    caller.ask("GET", "/whole")
    assert [it.target for it in caller.seen] == ["/whole"]


def test_two_proxies_share_a_quota_in_a_store(tmp_path):
    flags = ["--store", tmp_path / "limits.db", "--quota", "requests=5/h"]
    with scripted(200) as upstream, proxy(upstream.url, *flags) as one:
        with proxy(upstream.url, *flags) as two, ThreadPoolExecutor(2) as threads:
            callers = [Caller(it, credential="Bearer sk-secret") for it in (one, two)] * 4
            statuses = list(threads.map(lambda caller: caller.ask().status, callers))
        assert b"sk-secret" not in b"".join(it.read_bytes() for it in tmp_path.iterdir())
    assert sorted(statuses) == [200] * 5 + [429] * 3


def test_a_restart_does_not_spend_a_quota_again(tmp_path):
    with scripted(200) as upstream:
        for expected in ([200, 200], [200, 429]):
            with proxy(upstream.url, "--quota", "requests=3/h", home=tmp_path) as running:
                responses = [Caller(running).ask() for _ in expected]
            assert [it.status for it in responses] == expected
    assert 3500 < int(responses[-1].headers["Retry-After"]) < 3700
