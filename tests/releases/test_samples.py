"""What each release stored opens whole. The release wrote its own sample: never rewrite one."""

import json
import shutil
import time
from contextlib import closing
from pathlib import Path

import pytest

import letup
from letup.fetch import download
from letup.jobs import Queue
from letup.send import send
from letup.version import VERSION
from tests.fetch.servers import files_in, ranged, ranges_asked
from tests.releases.write import (
    HOST,
    LARGE,
    TAG,
    URLS,
    charge,
    limited_guard,
    mapped,
    release_key,
    shout,
)
from tests.rig.proxy import proxy
from tests.rig.redis import redis_server
from tests.rig.scripted import scripted

HERE = Path(__file__).parent
RELEASES = sorted((it.parent.name for it in HERE.glob("*/written.json")), key=release_key)


def since(first):
    return pytest.mark.parametrize("release", RELEASES[RELEASES.index(first) :])


@pytest.fixture
def written(release, tmp_path, monkeypatch):
    """Works in a copy of the sample."""
    monkeypatch.chdir(shutil.copytree(HERE / release, tmp_path / release))
    return json.loads(Path("written.json").read_bytes())


@pytest.fixture(scope="module")
def redis():
    with redis_server("--appendonly", "yes") as server:
        yield server


@pytest.fixture
def redis_url(redis, written):
    redis.client.flushall()
    for name, *words in ([*map(bytes.fromhex, it)] for it in written["redis"]):
        redis.client.execute_command(name.decode(), *words)
    return redis.url


def test_this_release_has_a_sample():
    assert RELEASES[-1] == VERSION


@since("0.1.0")
def test_a_policy_file_has_its_settings(written):
    policy = letup.Policy.load("policy.toml")
    settings = (policy.initial, policy.cap, policy.retries, policy.timeout, policy.rate)
    assert (policy.jitter, settings) == ("equal", (0.25, 20, 7, 3, 10))


@since("0.1.0")
def test_a_download_goes_on_from_its_part(written, monkeypatch):
    before = files_in(Path("files"))
    with scripted(ranged(LARGE, headers=TAG)) as server:
        monkeypatch.setenv("http_proxy", server.url)
        summary = download(URLS, "files", skip_permanent=True, rate=100)
    assert (summary.downloaded, summary.skipped, ranges_asked(server)) == (1, 3, ["bytes=50-"])
    assert files_in(Path("files")) == before | {"large": LARGE}


def assert_spent(store):
    with pytest.raises(letup.DeadlineExceeded), letup.deadline(0.2):
        limited_guard(store).call(pytest.fail, "the rate was passed")


@since("0.1.0")
def test_a_rate_in_redis_stays_spent(redis_url):
    assert_spent(redis_url)


@since("0.3.0")
def test_a_rate_in_a_file_stays_spent(written):
    assert_spent("limits.db")


@since("0.2.0")
def test_a_batch_keeps_its_results_and_sends_nothing_again(written, monkeypatch):
    with scripted(200) as server:
        monkeypatch.setenv("http_proxy", server.url)
        send("in.jsonl", "out.jsonl")
    answered, failed, lost = map(json.loads, Path("out.jsonl").read_bytes().splitlines())
    assert (answered["custom_id"], answered["body"]) == ("é", {"answer": 42})
    assert (failed["status"], lost["in_doubt"], server.seen) == (404, True, [])


@since("0.2.0")
def test_a_map_gives_its_saved_values(written):
    assert mapped(shout) == json.loads(Path("map.json").read_bytes())


@since("0.2.0")
def test_a_queue_has_its_jobs_and_runs_the_one_that_waits(written):
    with closing(Queue("jobs.db")) as queue:
        assert [(it.key, it.state) for it in queue.jobs()] == [
            (state, state) for state in ("done", "waiting")
        ]
        ran = []
        queue.work(lambda job: ran.append(job.payload), letup.Guard(on=OSError), until_empty=True)
    assert ran == [{"name": "é"}]


@since("0.2.0")
def test_a_response_is_replayed(redis_url):
    for store in ("keys.db", redis_url):
        assert charge(store, lambda: b"charged twice") == b"\xff paid"


@since("0.3.0")
def test_the_proxy_starts_from_the_limit_that_it_learned(written):
    an_hour_later = f"""
import runpy, time
time.time = lambda now=time.time: now() - {time.time() - written["at"] - 3600}
runpy.run_module("letup", run_name="__main__")
"""
    command, home = ("-c", an_hour_later, "proxy"), Path("state").resolve()
    with (
        scripted(200) as server,
        proxy(HOST, home=home, env={"http_proxy": server.url}, command=command) as running,
    ):
        running.get()
        assert running.status()["credentials"][0]["rate"] == pytest.approx(10, rel=0.2)
