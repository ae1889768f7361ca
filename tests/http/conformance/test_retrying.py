import logging

import pytest

import letup
from letup.testing import virtual_time
from tests.rig.scripted import cut, garble, hang_up, refusing, reply

DATE = "Tue, 04 Mar 2025 09:05:00 GMT"


@pytest.mark.parametrize("failure", [503, 429, hang_up, garble])
def test_a_failure_that_may_pass_is_retried(connect, serve, failure):
    server = serve(failure, failure, reply(200, body=b"at last"))
    assert connect()("GET", server.url)[:2] == (200, b"at last")
    assert len(server.seen) == 3


def test_a_final_status_is_returned_at_once(connect, serve):
    server = serve(reply(404, body=b"no such thing"))
    assert connect()("GET", server.url)[:2] == (404, b"no such thing")
    assert len(server.seen) == 1


@pytest.mark.parametrize("stream", [False, True])
def test_after_the_last_try_the_caller_gets_the_response(connect, serve, stream):
    server = serve(503, 503, reply(502, body=b"the third"))
    assert connect()("GET", server.url, stream=stream)[:2] == (502, b"the third")


def test_a_server_that_hangs_up_gets_only_the_attempts_of_the_policy(connect, serve):
    server, client = serve(hang_up), connect()
    for calls in (1, 2):
        with pytest.raises(client.errors) as caught:
            client("GET", server.url)
        assert len(server.seen) == 3 * calls
        assert "gave up after 3 attempts" in caught.value.__notes__[0]


@pytest.mark.parametrize("timeout", [None, 20])
def test_a_body_that_is_cut_short_is_fetched_again(connect, serve, timeout):
    body = bytes(range(256)) * 400
    server, client = serve(cut(body), reply(200, body=body)), connect({"timeout": timeout})
    wrap = None if client.reads_bodies else client.guard_for(server.url)
    assert client("GET", server.url, wrap=wrap).body == body
    assert len(server.seen) == 2


@pytest.mark.parametrize("wait", ["3600", "9999999999"])
def test_a_wait_above_the_limit_ends_the_call_and_pauses_nobody(connect, serve, wait):
    server, client = serve(reply(429, {"Retry-After": wait}), 200), connect({"adaptive": True})
    with virtual_time() as clock:
        assert client("GET", server.url).status == 429
        assert (len(server.seen), clock.now) == (1, 0)
        assert client.guard_for(server.url).stats().paused == 0


def test_a_hint_that_can_be_read_is_obeyed_and_the_rest_fall_back(connect, serve):
    waits = {"0.5": 0.5, "1m0s": 60, "Tue Mar  4 09:05:07 2025": 7}
    waits |= dict.fromkeys(["-1", "nan", "", "Tue, 04 Mar 2025 09:00:00 GMT", "\xff\xfe"], 0.25)
    server = serve(*(reply(503, {"Date": DATE, "Retry-After": text}) for text in waits), 200)
    client = connect({"initial": 0.25, "multiplier": 1, "jitter": "none", "retries": 10})
    with virtual_time() as clock:
        assert client("GET", server.url).status == 200
    assert clock.waits == list(waits.values())


def test_a_403_for_a_spent_quota_is_waited_out(connect, serve):
    spent = {"Date": DATE, "X-RateLimit-Remaining": "0", "X-RateLimit-Reset": "1741079142"}
    server, client = serve(reply(403, spent), 200), connect()
    with virtual_time() as clock:
        assert client("GET", server.url).status == 200
    assert clock.waits == [42]


def test_a_bad_certificate_is_final(connect, serve, certificate):
    server, client = serve(200, certificate=certificate), connect()
    with pytest.raises(client.errors):
        client("GET", server.url)
    assert client.guard_for(server.url).stats().attempts == 1


def test_the_clients_own_tls_settings_hold(connect, serve, certificate):
    server = serve(503, 200, certificate=certificate)
    assert connect(trust=certificate)("GET", server.url).status == 200


@pytest.mark.parametrize("url", ["nowhere", "gopher://127.0.0.1/", "http://"])
def test_a_bad_url_gets_the_clients_own_error_at_once(connect, url):
    events = []
    client = connect(on_event=events.append)
    with pytest.raises(client.errors):
        client("GET", url)
    assert events == []


def test_a_redirect_loop_is_final(connect, serve):
    events = []
    server, client = serve(reply(302, {"Location": "/"})), connect(on_event=events.append)
    with pytest.raises(client.errors):
        client("GET", server.url)
    assert events == []


def test_a_redirect_does_not_multiply_the_attempts(connect, serve):
    target = serve(503)
    first = serve(reply(302, {"Location": target.url}))
    assert connect()("GET", first.url).status == 503
    assert len(target.seen) == 3


@pytest.mark.parametrize(("nested", "sent"), [("stop", 3), ("retry", 27)])
@pytest.mark.parametrize("failure", [503, hang_up])
def test_layers_above_leave_alone_what_the_adapter_gave_up_on(
    connect, serve, failure, nested, sent
):
    server, client = serve(failure), connect()
    middle = letup.Guard(on=letup.http.classify, initial=0, retries=2, nested=nested)
    outer = letup.Guard(on=client.errors, initial=0, retries=2, nested=nested)
    with pytest.raises(client.errors):
        client("GET", server.url, check=True, wrap=lambda ask: outer(middle(ask)))
    assert len(server.seen) == sent


def test_an_adapter_without_retries_leaves_them_to_the_layer_above(connect, serve):
    server, client = serve(503, 200), connect({"retries": 0})
    outer = letup.Guard(on=letup.http.classify, initial=0)
    assert client("GET", server.url, check=True, wrap=outer).status == 200


def test_a_request_inside_its_own_guards_attempt_is_not_retried_twice_over(connect, serve):
    guard = letup.Guard(on=letup.http.classify, initial=0, retries=2, concurrency=1)
    server, client = serve(503, hang_up, 503), connect(guard=guard)
    with pytest.raises(client.errors):
        client("GET", server.url, check=True, wrap=guard)
    assert len(server.seen) == guard.stats().attempts == 3


def test_a_guard_around_a_client_that_shares_it_costs_one_slot_and_one_charge(connect, serve):
    guard = letup.Guard(on=letup.http.classify, concurrency=1, rate="1/h", deadline=30)
    server, client = serve(200), connect(guard=guard)
    assert client("GET", server.url, wrap=guard).status == 200
    assert (guard.stats().attempts, guard.stats().in_flight) == (1, 0)


def test_each_origin_has_a_breaker_of_its_own(connect, serve):
    down, up, client = serve(500), serve(200), connect({"breaker": {"failures": 2}})
    assert client("GET", down.url).status == 500
    with pytest.raises(letup.CircuitOpen):
        client("GET", f"{down.url}/other")
    assert client("GET", up.url).status == 200
    assert len(down.seen) == 2


@pytest.mark.parametrize("stream", [False, True])
def test_a_retry_that_is_turned_away_leaves_a_readable_response(connect, serve, stream):
    server = serve(reply(503, body=b"come back later"))
    client = connect({"rate": "1/min", "deadline": 30})
    assert client("GET", server.url, stream=stream)[:2] == (503, b"come back later")
    assert len(server.seen) == 1


def test_no_secret_reaches_a_log_an_event_or_a_note(connect, serve, caplog):
    events = []
    caplog.set_level(logging.DEBUG, "letup")
    server = serve(reply(503, {"Set-Cookie": "s3cret=1"}, b"s3cret"), hang_up)
    client = connect(on_event=events.append)
    with refusing() as dead:
        asks = [
            (f"{server.url}/s3cret?key=s3cret", {"Authorization": "Bearer s3cret"}),
            (dead.replace("//", "//user:s3cret@") + "/?key=s3cret", None),
        ]
        notes = []
        for url, headers in asks:
            with pytest.raises(client.errors) as caught:
                client("PUT", url, headers=headers, body=b"s3cret")
            notes += caught.value.__notes__
    records = [vars(record) for record in caplog.records if record.name == "letup"]
    assert [event.name for event in events] == [server.url] * 3 + [dead] * 3
    assert (len(records), len(notes)) == (6, 2)
    assert "s3cret" not in repr([events, records, notes])
