"""Which responses are saved, and what a repeat gets for the others."""

import pytest

from tests.idempotency.services import Service, error_of, is_replay


@pytest.mark.parametrize("status", [303, 400, 402, 422, 500, 503])
def test_an_error_is_replayed_with_advice_not_to_retry(service, status):
    shop = service(lambda: (status, {}, [b"no"]))
    shop.send()
    replay = shop.send()
    assert (replay.status_code, replay.text, len(shop.runs)) == (status, "no", 1)
    assert replay.headers.get("X-Should-Retry") == ("false" if status >= 400 else None)


def test_a_request_that_was_turned_away_leaves_its_key_free(protocol, store):
    answers = [(307, {}), (401, {}), (403, {}), (429, {}), (503, {"Retry-After": "1"}), (201, {})]
    shop = Service(protocol, store, lambda: (*answers[len(shop.runs) - 1], [b""]))
    for number, (status, _) in enumerate(answers):
        response = shop.send(url=f"/{number}", headers={"Authorization": str(number)})
        assert (response.status_code, shop.attempt) == (status, 1)


def test_the_statuses_that_leave_a_key_free_can_be_chosen(service):
    shop = service(lambda: (422, {}, [b"invalid"]), unsaved={422})
    assert [shop.send(json=number).text for number in (1, 2)] == ["invalid"] * 2


def fails_at_once():
    return 1 / 0


def fails_halfway():
    return 200, {}, (bytes(1 // number) for number in (1, 0))


@pytest.mark.parametrize("handler", [fails_at_once, fails_halfway])
def test_an_exception_reaches_the_server_and_is_saved_as_a_500(service, handler):
    shop = service(handler)
    first, second = shop.send(), shop.send()
    assert error_of(first) == error_of(second) == (500, "request_failed")
    assert isinstance(shop.logged, ZeroDivisionError)
    assert len(shop.runs) == 1


def test_a_response_over_the_limit_is_sent_whole_and_its_handler_does_not_run_again(service):
    chunks = [b"a" * 600, b"b" * 400]
    shop = service(lambda: (201, {}, chunks), max_body=1000)
    assert shop.send("fits").content == shop.send("fits").content == b"".join(chunks)
    chunks += [b"c", b"d"]
    assert shop.send().content == b"".join(chunks)
    repeat = shop.send()
    assert error_of(repeat) == (500, "response_too_large")
    assert "answered with 201" in repeat.text
    assert len(shop.runs) == 2


def test_server_sent_events_are_replayed(service):
    shop = service(lambda: (200, {"content-type": "text/event-stream"}, [b"data: 1\n\n"] * 2))
    first, second = shop.send(), shop.send()
    assert first.content == second.content == b"data: 1\n\n" * 2
    assert is_replay(second)
