import socket
import uuid

import pytest

import letup
from tests.rig.scripted import hang_up, refusing, reply, stall


def keys(server):
    return [key for seen in server.seen for key in seen.headers.get_all("Idempotency-Key", [])]


@pytest.mark.parametrize("method", ["POST", "PATCH"])
def test_a_request_that_the_server_may_have_acted_on_is_sent_once(connect, serve, method):
    server, client = serve(hang_up), connect()
    with pytest.raises(client.errors) as caught:
        client(method, server.url, body=b"pay")
    assert len(server.seen) == 1
    assert "not safe to repeat" in caught.value.__notes__[0]
    assert client.guard_for(server.url).stats().failures == 1


@pytest.mark.parametrize("answer", [503, 408, reply(500, {"x-should-retry": "true"})])
def test_no_advice_and_no_unclear_status_makes_a_post_safe_to_repeat(connect, serve, answer):
    server = serve(answer, 200)
    assert connect()("POST", server.url).status != 200


@pytest.mark.parametrize("method", ["GET", "HEAD", "PUT", "DELETE", "OPTIONS"])
def test_an_idempotent_method_is_repeated_and_needs_no_key(connect, serve, method):
    server = serve(503, 200)
    assert connect(idempotency_key=True)(method, server.url).status == 200
    assert keys(server) == []


def test_a_post_that_never_left_is_retried(connect):
    client = connect()
    with refusing() as url, pytest.raises(client.errors):
        client("POST", url, body=client.iterator(b"pay"))
    assert client.guard_for(url).stats().attempts == 3


def test_a_post_that_times_out_while_connecting_is_retried(connect):
    def attempts(timeout):
        client = connect({"timeout": timeout, "retries": 1})
        with socket.create_server(("127.0.0.1", 0)) as silent:
            url = f"https://127.0.0.1:{silent.getsockname()[1]}"
            with pytest.raises(letup.AttemptTimeout) as caught:
                client("POST", url, body=b"pay")
        return caught.value.attempts

    # On a loaded machine a short limit may pass before the connecting has begun.
    assert 2 in map(attempts, [0.05, 0.5, 5])


def test_another_sockets_refusal_does_not_pass_for_the_requests_own(connect, serve):
    def pieces():
        yield b"half"
        raise ConnectionRefusedError

    async def pieces_later():
        for piece in pieces():
            yield piece

    server, client = serve(200), connect()
    with pytest.raises((client.errors, ConnectionRefusedError)):
        client("POST", server.url, body=pieces_later() if client.is_async else pieces())
    assert client.guard_for(server.url).stats().attempts == 1


def test_a_post_that_was_redirected_has_left(connect, serve):
    client = connect()
    with refusing() as dead:
        server = serve(reply(303, {"Location": dead}))
        outer = letup.Guard(on=letup.http.classify, initial=0, nested="retry")
        with pytest.raises(client.errors):
            client("POST", server.url, body=b"pay", wrap=outer)
    assert len(server.seen) == 1


def test_a_post_that_times_out_is_sent_once(connect, serve):
    server = serve(stall)
    with pytest.raises(letup.AttemptTimeout):
        connect({"timeout": 0.1})("POST", server.url, body=b"pay")
    assert len(server.seen) <= 1


@pytest.mark.parametrize("on", [Exception, lambda outcome: True])
def test_the_method_rule_holds_whatever_on_says(connect, serve, on):
    server, client = serve(hang_up), connect(on=on)
    with pytest.raises(client.errors):
        client("POST", server.url)
    assert len(server.seen) == 1


def test_a_classifier_can_vouch_for_every_request(connect, serve):
    vouching = letup.http.Classifier(idempotent=True)
    for on in (vouching, lambda outcome: vouching(outcome)):
        server = serve(hang_up, 503, 200)
        assert connect(on=on)("POST", server.url, body=b"ask").status == 200


@pytest.mark.parametrize("makes_keys", [False, True])
def test_the_callers_key_is_kept_in_any_header_case(connect, serve, makes_keys):
    server, client = serve(503, 503, 200), connect(idempotency_key=makes_keys)
    assert client("POST", server.url, headers={"iDEMPOTENCY-key": "mine"}).status == 200
    assert keys(server) == ["mine"] * 3


def test_a_made_key_lasts_for_one_call(connect, serve):
    server, client = serve(503, hang_up, 200), connect(idempotency_key=True)
    client("POST", server.url)
    client("POST", server.url)
    *first, second = keys(server)
    assert first == [first[0]] * 3
    assert second != first[0]
    assert second == f'"{uuid.UUID(second[1:-1])}"'
    assert second[-9:] != first[0][-9:]  # nothing links the keys of one process


def test_a_layer_above_does_not_repeat_a_post_under_a_new_key(connect, serve):
    server, client = serve(503), connect({"retries": 0}, idempotency_key=True)
    with pytest.raises(client.errors):
        client("POST", server.url, check=True, wrap=letup.Guard(on=letup.http.classify))
    assert len(server.seen) == 1


def test_a_blank_key_is_no_key(connect, serve):
    server = serve(503, 200)
    assert connect()("POST", server.url, headers={"Idempotency-Key": ""}).status == 503


def test_a_keyed_post_outlasts_a_timeout_and_a_conflict(connect, serve):
    server = serve(stall, 409, 200)
    client = connect({"timeout": 0.15, "retries": 50}, idempotency_key=True)
    assert client("POST", server.url, body=b"pay").status == 200
    assert len(set(keys(server))) == 1


def test_a_conflict_without_a_key_is_final(connect, serve):
    server = serve(409, 200)
    assert connect()("PUT", server.url).status == 409


def test_a_query_is_a_read_and_is_sent_again_with_its_body(connect, serve):
    server = serve(503, 200)
    assert connect()("QUERY", server.url, body=b"select").status == 200
    assert [seen.body for seen in server.seen] == [b"select"] * 2
