"""Runs that go on after a stop, a change of the input, or a full disk."""

import json
import resource
import shutil
import signal
import threading
from functools import partial
from pathlib import Path

import pytest

from tests.idempotency.servers import wait_until
from tests.rig.scripted import reply, scripted
from tests.send.servers import by_number, echo, keys_seen, numbered, numbers_seen


def test_added_and_reordered_lines_send_only_what_is_new(batch):
    a, b, c = numbered(3)
    with scripted(echo) as server:
        batch.write(a, b, a)
        batch.send(server.url)
        before = batch.output.read_bytes()
        assert "3 skipped" in batch.send(server.url).out
        assert batch.output.read_bytes() == before
        batch.write(c, a, a, a, b)
        assert batch.send(server.url).status == 0
    assert numbers_seen(server) == [0, 0, 0, 1, 2]
    assert len(set(keys_seen(server))) == 5
    assert (batch.column("line"), batch.column("body")) == ([1, 2, 3, 4, 5], [c, a, a, a, b])


def test_the_answer_to_a_removed_line_is_kept(batch):
    with scripted(echo) as server:
        batch.write(*numbered(2))
        batch.send(server.url)
        batch.write(*numbered(2, start=1))
        assert '1 result with "line": null' in batch.send(server.url).err
    assert (batch.column("line"), batch.column("body")[2]) == ([1, 2, None], {"n": 0})


def test_deleted_results_come_back_and_a_new_batch_has_new_keys(batch):
    batch.write({"n": 0})
    with scripted(echo) as server:
        batch.send(server.url)
        batch.output.unlink()
        batch.send(server.url)
        assert (len(server.seen), batch.column("status")) == (1, [200])
        batch.output = batch.output.with_name("other.jsonl")
        batch.send(server.url)
    assert len(set(keys_seen(server))) == 2


@pytest.mark.parametrize("name", ["in.jsonl", "precious.jsonl"])
def test_no_other_file_is_overwritten(batch, name):
    batch.write({"n": 0})
    batch.output = batch.output.with_name(name)
    batch.output.write_text('{"n": 0}\n')
    with scripted(echo) as server:
        assert batch.send(server.url).status == 2
    assert batch.output.read_text() == '{"n": 0}\n'


def test_shards_share_the_lines_whatever_their_order(batch):
    records = numbered(20) + [{"n": 20}] * 4
    with scripted(echo) as server:
        for shard in (1, 2, 3):
            batch.output = batch.output.with_name(f"{shard}.jsonl")
            batch.write(*records[shard:], *records[:shard])
            assert batch.send(server.url, "--shard", f"{shard}/3").status == 0
            assert 0 < len(batch.results()) < 20
    assert numbers_seen(server) == [record["n"] for record in records]


@pytest.fixture
def held(batch):
    """A run of ten lines, with two finished and the next two waiting for `server.release`."""

    def hold(handler):
        server.release.wait(60)
        echo(handler)

    batch.write(*numbered(10))
    with scripted(by_number({2: hold, 3: hold})) as server:
        server.release = threading.Event()
        on_ctrl_c = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
        with batch.start(server.url, "--concurrency", 2, preexec_fn=on_ctrl_c) as process:
            wait_until(lambda: len(server.seen) == 4)
            yield server, process
            server.release.set()
            process.kill()


def test_ctrl_c_lets_running_requests_finish(batch, held):
    server, process = held
    assert "in use by another run" in batch.send(server.url).err
    process.send_signal(signal.SIGINT)
    assert any("waiting for 2 running requests" in line for line in process.stderr)
    server.release.set()
    assert (process.wait(), batch.column("status")) == (130, [200] * 4)
    assert "4 answers saved" in process.stdout.read()
    assert (batch.send(server.url).status, numbers_seen(server)) == (0, list(range(10)))


@pytest.mark.parametrize("second", [signal.SIGINT, signal.SIGKILL], ids=["Ctrl-C", "kill"])
def test_a_stop_at_once_leaves_only_the_running_requests_in_doubt(batch, held, second):
    server, process = held
    process.terminate()
    assert any("waiting for" in line for line in process.stderr)
    process.send_signal(second)
    process.wait()
    assert batch.send(server.url).status == 1
    assert numbers_seen(server) == list(range(10))
    assert [it["line"] for it in batch.results() if it.get("in_doubt")] == [3, 4]


def test_a_kill_during_a_backoff_leaves_no_doubt(batch):
    batch.write(*numbered(2))
    with scripted(reply(500, {"Retry-After": 50}), echo) as server:
        with batch.start(server.url, "--concurrency", 1, "--retry-status", 500) as process:
            wait_until(lambda: batch.output.exists() and batch.output.stat().st_size)
            process.kill()
        assert (batch.send(server.url).status, numbers_seen(server)) == (0, [0, 0, 1])


def test_a_full_disk_stops_the_run_and_loses_no_answer(batch):
    batch.write(*({"n": number, "text": "x" * 3000} for number in range(150)))
    full = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (250_000, 250_000))
    with scripted(echo) as server:
        process = batch.start(server.url, "--concurrency", 8, preexec_fn=full)
        assert "the disk is full" in process.communicate()[1]
        assert (process.returncode, 0 < len(batch.results()) < 150) == (1, True)
        assert batch.send(server.url).status == 0
    assert (numbers_seen(server), batch.column("status")) == (list(range(150)), [200] * 150)


def test_a_journal_of_format_1_opens(batch, tmp_path):
    """It has a line in each state, and the reserve holds the answer to line 6."""
    shutil.copytree(Path(__file__).parent / "stored/format-1", tmp_path, dirs_exist_ok=True)
    with scripted(echo) as server:
        assert "made for another --url" in batch.send(server.url).err
        batch.send(server.url, "--same-batch")
        assert numbers_seen(server) == [2, 7]
        assert batch.column("status") == [200, 400, 200, 500, None, 200, 200, 200]
        assert batch.results()[5]["body"] == {"n": 5}
        batch.send(server.url, "--idempotent")
    keys = json.loads((tmp_path / "keys.json").read_text())
    assert set(keys_seen(server)) >= {keys["2"], keys["3"], keys["4"]}
