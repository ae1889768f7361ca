import gzip

import pytest

from tests.proxy.calling import Caller, Held, answer
from tests.rig.proxy import proxy
from tests.rig.scripted import garble, hang_up, refusing, reply, scripted, stall

JSON = {"Content-Type": "application/json"}
THROTTLED = b'{"error": {"code": "rate_limit_exceeded"}}'
REFUSALS = {
    "429": 429,
    "529": 529,
    "an error in a 200": reply(200, JSON, THROTTLED),
    "a compressed one": reply(200, JSON | {"Content-Encoding": "gzip"}, gzip.compress(THROTTLED)),
    "an error as the first event": reply(
        200, {"Content-Type": "text/event-stream"}, b"data: " + THROTTLED + b"\n\n", chunked=True
    ),
}


@pytest.mark.parametrize("refusal", REFUSALS.values(), ids=REFUSALS)
def test_a_refused_post_is_sent_again(serve, refusal):
    assert serve(refusal, 201).ask("POST", body=b"x").status == 201


@pytest.mark.parametrize("status", [500, 502, 503, 504])
def test_a_post_in_doubt_is_sent_once_and_its_answer_passes(serve, status):
    caller = serve(reply(status, body=b"why"), 201)
    response = caller.ask("POST", body=b"x")
    assert (response.status, response.body, response.problem) == (status, b"why", None)
    assert len(caller.seen) == 1


@pytest.mark.parametrize("failure", [hang_up, garble])
def test_a_post_with_no_answer_tells_the_sdk_not_to_retry(serve, failure):
    caller = serve(failure, 201)
    response = caller.ask("POST", body=b"x")
    assert (response.status, response.problem) == (502, "upstream_failed")
    assert (response.headers["X-Should-Retry"], len(caller.seen)) == ("false", 1)


def test_the_upstreams_own_502_stops_an_sdks_retries_too(serve):
    caller = serve(reply(502, {"X-Should-Retry": "true"}), 201)
    response = caller.ask("POST", body=b"x", headers={"X-Stainless-Retry-Count": "0"})
    assert (response.status, response.headers["X-Should-Retry"]) == (502, "false")


@pytest.mark.parametrize("request_", [("GET", {}), ("POST", {"Idempotency-Key": "order-1"})])
def test_what_is_safe_to_repeat_is_retried(serve, request_):
    assert serve(hang_up, 500, 201).ask(request_[0], headers=request_[1]).status == 201


def test_an_error_about_money_passes_at_once(serve):
    body = gzip.compress(b'{"error": {"code": "insufficient_quota"}}')
    caller = serve(reply(429, JSON | {"Content-Encoding": "gzip"}, body), 201)
    assert (caller.ask("POST").body, len(caller.seen)) == (body, 1)


def test_the_flags_change_what_is_retried_and_how_often():
    flags = ["--throttle-status", 503, "--retry-status", 404, "--retries", 1, "--no-adaptive"]
    with scripted(200) as upstream, proxy(upstream.url, *flags, "--timeout", "1s") as running:

        def outcome(method, *steps):
            upstream.steps, upstream.seen = steps, []
            return Caller(running).ask(method).status, len(upstream.seen)

        assert outcome("POST", 503, 201) == (201, 2)
        assert outcome("POST", 503) == (503, 2)
        assert outcome("GET", 404, 200) == (200, 2)
        assert outcome("GET", hang_up) == (502, 2)
        assert outcome("POST", stall) == (504, 1)


def test_idempotent_repeats_a_post():
    with scripted(500, 201) as upstream, proxy(upstream.url, "--idempotent") as running:
        assert Caller(running).ask("POST").status == 201


def test_an_upstream_that_is_down_is_no_429_and_leaves_no_doubt():
    with refusing() as url, proxy(url, "--max-wait", "1s") as running:
        response = Caller(running).ask("POST", "/?key=secret")
        assert running.log().count("an attempt failed: The proxy cannot connect") == 1
    assert (response.status, response.problem) == (502, "upstream_unreachable")
    assert "X-Should-Retry" not in response.headers
    assert b"secret" not in response.body


def test_callers_that_leave_while_they_wait_are_never_sent():
    held = Held()
    with scripted(held) as upstream, proxy(upstream.url, "--concurrency", 1) as running:
        caller = Caller(running)
        first = caller.start("POST", "/first")
        running.await_status(in_flight=1)
        leaving = [caller.start("POST", "/leaves", body=b"x" * 300_000 * n) for n in range(7)]
        last = caller.start("POST", "/last")
        running.await_status(waiting=8)
        for connection in leaving:
            connection.close()
        running.await_status(abandoned=7)
        held.release(9)
        assert answer(first).status == answer(last).status == 200
        assert [it.target for it in upstream.seen] == ["/first", "/last"]
