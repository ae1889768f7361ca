"""Leases, expiry and outages, on real stores."""

import os
import sqlite3
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from letup.idempotency import ASGIMiddleware
from tests.idempotency.servers import wait_until
from tests.idempotency.services import Service, error_of, is_replay
from tests.rig.redis import redis_server, replicated


@pytest.mark.slow
def test_a_handler_that_runs_for_longer_than_its_lease_keeps_its_key(redis, tmp_path):
    go, stores = threading.Event(), [tmp_path / "keys.db", redis.url]
    slow = [Service("asgi", it, lambda: (201, {}, [b"%d" % go.wait(60)]), lease=3) for it in stores]
    others = [Service("wsgi", it) for it in stores]
    with ThreadPoolExecutor() as pool:
        pool.map(Service.send, slow)
        wait_until(lambda: all(it.runs for it in slow))
        time.sleep(3.1)
        repeats = [other.send() for other in others]
        go.set()
    for other, repeat in zip(others, repeats, strict=True):
        assert (error_of(repeat), repeat.headers["Retry-After"]) == ((409, "key_in_use"), "1")
        assert (other.send().text, other.runs) == ("1", [])


@pytest.mark.parametrize("jump", [60, 400 * 86400, -86400])
def test_a_jump_of_the_clock_neither_ends_a_lease_nor_forgets_a_key(tmp_path, monkeypatch, jump):
    def handler():
        monkeypatch.setattr(time, "time", lambda now=time.time: now() + jump)
        other.send("a write that removes what has expired")
        return 201, {}, [b"%d" % other.send().status_code]

    shop = Service("wsgi", tmp_path / "keys.db", handler)
    other = Service("wsgi", tmp_path / "keys.db", rerun_after_crash=True)
    other.send("finished")
    assert shop.send().text == "409"
    assert is_replay(other.send("finished"))


def test_a_worker_that_outlived_its_lease_still_saves_the_outcome(redis):
    def handler():
        redis.client.expire(*redis.client.keys(), 3600)  # as if the lease had not been renewed
        return 201, {}, [error_of(shop.send())[1].encode()]

    shop = Service("wsgi", redis.url, handler)
    assert shop.send().text == "outcome_unknown"
    assert (shop.send().status_code, len(shop.runs)) == (201, 1)


@pytest.mark.parametrize(
    ("options", "fix"),
    [
        ("--rename-command CONFIG hidden", "set appendonly yes"),
        ("--appendonly yes --maxmemory 1gb --maxmemory-policy volatile-lru", "noeviction"),
    ],
)
def test_a_redis_that_can_lose_keys_takes_no_new_one_unless_that_is_accepted(options, fix, caplog):
    with redis_server(*options.split()) as server:
        shop = Service("wsgi", server.url)
        assert (error_of(shop.send()), shop.runs) == ((503, "store_unavailable"), [])
        assert f"{fix}, or give accept_key_loss=True" in caplog.text
        assert Service("wsgi", server.url, accept_key_loss=True).send().status_code == 201
        assert is_replay(shop.send())


def test_a_redis_that_hides_its_settings_is_trusted():
    with redis_server("--rename-command", "INFO", "") as server:
        assert Service("wsgi", server.url).send().status_code == 201


def test_a_file_that_was_deleted_runs_no_repeat(tmp_path, caplog):
    shop = Service("wsgi", tmp_path / "keys.db")
    shop.send()
    for file in tmp_path.iterdir():
        file.unlink()
    assert error_of(shop.send()) == error_of(shop.send()) == (503, "store_unavailable")
    assert "keys.db was deleted, moved or replaced" in caplog.text


def test_an_expired_key_counts_as_new(store):
    shop = Service("wsgi", store, expiry=0.1)
    shop.send(json=1)
    time.sleep(0.11)
    assert (shop.send(json=2).text, shop.attempt) == ("run 2", 1)


def test_later_requests_remove_expired_keys_from_the_file(tmp_path):
    brief = Service("wsgi", tmp_path / "keys.db", expiry=0.1)
    for number in range(10):
        brief.send(str(number))
    time.sleep(0.11)
    Service("wsgi", tmp_path / "keys.db").send()
    with closing(sqlite3.connect(tmp_path / "keys.db")) as db:
        assert db.execute("SELECT count(*) FROM keys").fetchone() == (1,)


def test_no_handler_runs_while_redis_is_down(protocol, caplog):
    with redis_server("--appendonly", "yes", password="hunter2") as server:
        shop = Service(protocol, server.url)
        server.kill()
        for refused in (shop.send(), shop.send()):
            assert error_of(refused) == (503, "store_unavailable")
            assert refused.headers["Retry-After"] == "1"
        assert not shop.runs
        assert shop.send(None).status_code == 201
        server.start()
        assert shop.send().status_code == 201
    assert caplog.text.count(f"127.0.0.1:{server.port} is out of reach") == 1
    assert "hunter2" not in caplog.text


def test_a_claim_that_timed_out_does_not_keep_its_key_in_use(redis):
    shop = Service("wsgi", redis.url, lease="1h")
    shop.send("connects")
    with redis.frozen():
        assert shop.send().status_code == 503
    assert wait_until(lambda: shop.send().status_code == 201)
    assert len(shop.runs) == 2


def test_a_response_is_sent_although_the_store_has_failed_and_is_saved_later(protocol, redis):
    def handler():
        redis.client.config_set("maxmemory", 1)
        return 201, {}, [b"paid"]

    shop = Service(protocol, redis.url, handler)
    try:
        assert shop.send().text == "paid"
        assert shop.send().status_code == 409
        assert shop.send("another").status_code == 503
    finally:
        redis.client.config_set("maxmemory", 0)
    wait_until(lambda: is_replay(shop.send()))
    assert len(shop.runs) == 1


def test_a_locked_file_refuses_new_keys_and_still_replays(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr("letup.idempotency.stores.sqlite._TIMEOUT", 0.2)
    shop = Service("asgi", tmp_path / "keys.db")
    shop.send("old")
    with closing(sqlite3.connect(tmp_path / "keys.db")) as db:
        db.execute("BEGIN IMMEDIATE")
        assert error_of(shop.send()) == (503, "store_unavailable")
        assert is_replay(shop.send("old"))
    assert "keys.db is locked" in caplog.text
    assert shop.send().text == "run 2"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"store": ""}, "neither a file nor a Redis URL"),
        ({"store": ":memory:"}, "neither a file nor a Redis URL"),
        ({"store": "localhost:6379"}, "neither a file nor a Redis URL"),
        ({"store": "sqlite:///keys.db"}, "neither a file nor a Redis URL"),
        ({"store": "redis://host:port"}, "address cannot be read"),
        ({"store": None}, "store is of type NoneType"),
        ({"store": "missing/keys.db"}, "its folder does not exist"),
        ({"store": "notes.txt"}, "is not a letup file of idempotency keys"),
        ({"lease": 0}, "lease is 0"),
        ({"expiry": "soon"}, "expiry is 'soon'"),
        ({"max_body": "1GB"}, "give 32MiB or less"),
        ({"caller": "Authorization"}, "give a function"),
        ({"ignore": [1]}, "give names of headers or cookies"),
        ({"unsaved": [42]}, "give an HTTP status"),
    ],
)
def test_a_bad_argument_is_named_at_the_start(arguments, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "notes.txt").write_text("some notes\n" * 50)
    with pytest.raises(ValueError, match=message):
        ASGIMiddleware(print, **{"store": "keys.db"} | arguments)
    assert [file.name for file in tmp_path.iterdir()] == ["notes.txt"]


def test_keys_are_kept_and_taken_after_a_failover_behind_one_address():
    with replicated("--appendonly", "yes") as (url, fail_over), ThreadPoolExecutor(8) as pool:
        shop = Service("wsgi", url)
        assert {it.status_code for it in pool.map(shop.send, "abcdefgh")} == {201}
        fail_over()
        assert {it.status_code for it in pool.map(shop.send, "ijklmnop")} == {201}
        assert all(map(is_replay, pool.map(shop.send, "abcdefghijklmnop")))


@pytest.mark.skipif(sys.platform == "win32", reason="it reads POSIX permissions")
def test_other_users_cannot_read_a_new_file_of_responses(tmp_path, request):
    earlier = os.umask(0o022)
    request.addfinalizer(lambda: os.umask(earlier))
    shop = Service("wsgi", tmp_path / "keys.db")
    shop.send()
    assert [it.stat().st_mode & 0o777 for it in tmp_path.iterdir()] == [0o640] * 3
