"""Only an error that concerns the whole account stops a batch, and no row blocks the rest."""

import json
import time

import pytest

from tests.rig.scripted import reply, scripted
from tests.send.servers import answer, by_number, echo, numbered, numbers_seen

NO_CREDIT = answer(429, {"error": {"code": "insufficient_quota", "message": "Pay up"}})
LONG_WAIT = reply(429, {"Retry-After": 86400})


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (NO_CREDIT, "Pay up"),
        (answer(200, {"error": {"type": "budget_exceeded"}}), "balance"),
        (answer(401, {"error": {"message": "Wrong key"}}), "rejects the credentials"),
        (reply(402), "balance"),
        (reply(403), "forbids every request"),
        (LONG_WAIT, "--max-retry-after"),
    ],
    ids=["quota", "budget", "401", "402", "403", "long wait"],
)
@pytest.mark.parametrize("concurrency", [1, 8])
def test_it_stops_each_run_until_it_is_mended(batch, error, message, concurrency):
    batch.write(*numbered(100))
    with scripted(by_number({0: echo, 1: echo}, error)) as server:
        for _ in range(2):
            server.seen.clear()
            done = batch.send(server.url, "--concurrency", concurrency)
            assert (done.status, message in done.err) == (1, True)
            assert len(server.seen) <= 60
        server.steps, server.seen = [echo], []
        assert batch.send(server.url).status == 0
    assert (numbers_seen(server), batch.column("body")) == (list(range(2, 100)), numbered(100))


def test_one_origin_s_error_does_not_stop_the_others(batch):
    with scripted(401) as locked, scripted(echo) as working:
        urls = [locked.url, working.url] * 20
        batch.write(*({"method": "POST", "url": url, "body": {}} for url in urls))
        figures = json.loads(batch.send(None, "--concurrency", 1, "--json").out)
    assert (len(locked.seen), figures["succeeded"], figures["left"]) == (1, 20, 20)


def test_quick_errors_among_slow_answers_are_each_their_own(batch):
    def slowly(handler):
        time.sleep(0.05)
        echo(handler)

    batch.write(*numbered(120))
    with scripted(by_number(dict.fromkeys(range(0, 120, 3), slowly), 402)) as server:
        for _ in range(2):
            assert not batch.send(server.url, "--no-adaptive").err
    assert (numbers_seen(server), batch.column("status")) == (
        list(range(120)),
        [200, 402, 402] * 40,
    )


def test_any_number_of_declined_cards_are_each_tried_once(batch):
    batch.write(*numbered(30))
    with scripted(answer(402, {"error": {"type": "card_error"}})) as server:
        for _ in range(2):
            assert not batch.send(server.url).err
    assert numbers_seen(server) == list(range(30))


@pytest.mark.parametrize("error", [NO_CREDIT, LONG_WAIT, 401], ids=["quota", "long wait", "401"])
def test_a_row_that_stopped_one_run_does_not_stop_the_next(batch, error):
    batch.write(*numbered(5))
    with scripted(by_number({0: error})) as server:
        assert batch.send(server.url, "--concurrency", 1).err
        assert not batch.send(server.url, "--concurrency", 1).err
    assert batch.column("body")[1:] == numbered(4, start=1)


def test_a_402_with_a_wait_is_throttling(batch):
    batch.write({"n": 0})
    with scripted(reply(402, {"Retry-After": 0}), echo) as server:
        assert batch.send(server.url, "--initial", "1ms").status == 0
