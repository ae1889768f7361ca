"""Which responses are saved, and what a repeat gets for the others."""

import pytest

from tests.idempotency.services import Service, error_of, is_replay


def test_a_response_that_may_follow_the_effect_is_replayed_and_advises_no_retry(service):
    headers = {"Retry-After": "1", "Location": "/receipt"}
    shop = service(lambda: (status, headers, [b"no"]))
    for runs, status in enumerate([303, 307, 400, 402, 403, 422, 500, 503, 529], 1):
        shop.send(str(status))
        replay = shop.send(str(status))
        assert (replay.status_code, replay.text, len(shop.runs)) == (status, "no", runs)
        assert replay.headers.get("X-Should-Retry") == ("false" if status >= 400 else None)


def test_a_request_that_was_turned_away_leaves_its_key_free(protocol, store):
    shop = Service(protocol, store, lambda: (status, {}, [b""]))
    for status in (308, 401, 425, 429, 201):
        response = shop.send(url=f"/{status}", headers={"Authorization": str(status)})
        assert (response.status_code, shop.attempt) == (status, 1)


def test_a_307_that_only_corrects_the_url_leaves_the_key_free(service):
    shop = service(lambda: (307, {"Location": location}, [b""]))
    for location in ("/caf%C3%A9/", "https://www.shop/caf%C3%A9?x", "/elsewhere"):
        assert shop.send(url="/caf%C3%A9?x").headers["Location"] == location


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
