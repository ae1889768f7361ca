import json

import pytest

import letup
from tests.rig.programs import free_port
from tests.rig.programs import letup as run
from tests.store.scenes import fail, holding


def test_it_shows_limits_slots_pause_and_breaker_and_writes_nothing(own_server, member):
    paused = {"adaptive": True, "on": lambda _: letup.Throttled(after=200)}
    for name, settings in (("mail", {"breaker": {"failures": 1}}), ("s\x1b[2J", paused)):
        with pytest.raises(ConnectionError):
            member(own_server, name=name, retries=0, **settings).call(fail)
    settings = {"concurrency": 8, "rate": 100, "burst": 200, "lease": 900}
    with holding(member(own_server, name="images", **settings), 3):
        changes = own_server.client.info()["rdb_changes_since_last_save"]
        text = run("status", "--store", own_server.url).stdout
        images, mail, search = json.loads(
            run("status", "--store", own_server.url, "--json").stdout
        )["guards"]
        assert own_server.client.info()["rdb_changes_since_last_save"] == changes
    assert images == {
        "found_limit": None,
        "limit_flags": None,
        "name": "images",
        "processes": 1,
        "waiting": 0,
        "in_flight": 3,
        "concurrency": 8,
        "rate": 100,
        "paused": 0,
        "breaker": None,
        "retry_after": 0,
    }
    assert (mail["breaker"], 0 < mail["retry_after"] < 30) == ("open", True)
    assert 100 < search["paused"] < 200
    for part in ("3 of 8", "100/s", "open for", r"s\x1b[2J"):
        assert part in text


def test_an_empty_store_gives_a_message(own_server):
    assert run("status", "--store", own_server.url).stdout.startswith("No guard")


@pytest.mark.parametrize(("scheme", "code"), [("redis", 1), ("http", 2)])
def test_a_store_that_cannot_be_used_is_one_line(scheme, code):
    done = run("status", "--store", f"{scheme}://127.0.0.1:{free_port()}")
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (code, "", 1)
