"""Each format of the stores, which later releases must read. Never rewrite a sample.

format-1.sqlite and its Redis twin have a key with a response, one of a known caller, and one whose
worker died. The other samples have a request with `HEADERS` that each middleware saved.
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
HEADERS = {"Authorization": "Bearer ann", "Cookie": "id=1; AWSALB=a", "X-Org-Id": "acme"}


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
    assert error_of(shop.send("died", **REQUEST)) == (500, "outcome_unknown")
    assert not shop.runs


@pytest.mark.parametrize("sample", ["format-1-headers.sqlite", "format-2.sqlite"])
def test_a_saved_request_with_many_headers_is_replayed(protocol, sample, tmp_path, monkeypatch):
    monkeypatch.setattr(time, "time", lambda: SAVED_AT + 3600)
    shop = Service(protocol, shutil.copy(STORED / sample, tmp_path))
    for key in ("asgi", "wsgi"):
        assert shop.send(key, headers=HEADERS, **REQUEST).text == "paid"
        assert shop.send(key, headers=HEADERS | {"Cookie": "id=2"}, **REQUEST).status_code == 422


def test_a_key_of_a_dead_worker_is_not_forgotten_when_its_repeat_is_turned_away(saved):
    shop = Service("wsgi", saved, lambda: (429, {}, [b""]), rerun_after_crash=True)
    for attempt in (2, 3):
        assert (shop.send("died", **REQUEST).status_code, shop.attempt) == (429, attempt)


@pytest.mark.parametrize(("value", "cause"), [('{"version":3}', "newer letup"), ("[", "damaged")])
def test_a_record_that_cannot_be_read_runs_no_handler(redis, caplog, value, cause):
    shop = Service("wsgi", redis.url)
    shop.send()
    redis.client.set(*redis.client.keys(), value)
    assert (error_of(shop.send()), len(shop.runs)) == ((503, "store_unavailable"), 1)
    assert cause in caplog.text
