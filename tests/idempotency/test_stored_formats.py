"""Format 1 of both stores, which later releases must read.

Each fixture has a key with a response, one of a known caller, and one whose worker died.
"""

import json
import shutil
import time
from pathlib import Path

import pytest

from tests.idempotency.services import Service, error_of, is_replay, user_of

STORED = Path(__file__).parent / "stored"
SAVED_AT = 1_800_000_000
REQUEST = {"url": "/charges?to=%C3%A9", "content": b'{"cents": 4200}'}


@pytest.fixture(params=["sqlite", "redis"])
def saved(request, tmp_path, monkeypatch):
    """The store as it is an hour after the keys were saved."""
    if request.param == "sqlite":
        monkeypatch.setattr(time, "time", lambda: SAVED_AT + 3600)
        return shutil.copy(STORED / "format-1.sqlite", tmp_path)
    server = request.getfixturevalue("redis")
    for key, value in json.loads((STORED / "format-1-redis.json").read_text("utf-8")).items():
        server.client.set(key, value, ex=23 * 3600)
    return server.url


def test_keys_of_the_first_format_are_honoured(protocol, saved):
    shop = Service(protocol, saved, caller=user_of)
    for key, headers in [("paid", {"Cookie": "id=1"}), ("scoped", {"Authorization": "ann.new"})]:
        replay = shop.send(key, headers=headers, **REQUEST)
        assert (replay.status_code, replay.content, is_replay(replay)) == (201, b"\xff paid", True)
        assert replay.headers["Location"] == "/charges/1"
    assert error_of(shop.send("paid", **REQUEST)) == (422, "credentials_differ")
    assert error_of(shop.send("died")) == (422, "key_reused")
    assert (shop.send("died", **REQUEST).text, shop.attempt) == ("run 1", 2)


def test_a_key_of_a_dead_worker_is_not_forgotten_when_its_repeat_is_turned_away(saved):
    shop = Service("wsgi", saved, lambda: (429, {}, [b""]))
    for attempt in (2, 3):
        assert (shop.send("died", **REQUEST).status_code, shop.attempt) == (429, attempt)


@pytest.mark.parametrize(("value", "cause"), [('{"version":2}', "newer letup"), ("[", "damaged")])
def test_a_record_that_cannot_be_read_runs_no_handler(redis, caplog, value, cause):
    shop = Service("wsgi", redis.url)
    shop.send()
    redis.client.set(*redis.client.keys(), value)
    assert (error_of(shop.send()), len(shop.runs)) == ((503, "store_unavailable"), 1)
    assert cause in caplog.text
