"""However a run ends, no partial file has a final name, and a rerun completes the set.

LETUP_KILLS=100 runs the long version of the crash test.
"""

import errno
import os
import random
import shutil
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing

import pytest

from letup.fetch import download
from tests.fetch.servers import TAG, content, files_in, ranged
from tests.rig.nginx import nginx
from tests.rig.scripted import scripted, stall

KILLS = int(os.environ.get("LETUP_KILLS", "6"))
BODY = content(500_000)


def start(*arguments):
    command = [sys.executable, "-m", "letup", "fetch", *arguments]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def wait_until(condition):
    while not condition():
        time.sleep(0.002)


def killed_at_random(listing, out, log, draw):
    """The moment is counted from the run's own progress, so that it is no matter of load."""
    logged = log.stat().st_size + draw.choice([-1, 0, 2000, 6000])
    with start(listing, "-o", out) as process:
        wait_until(
            lambda: (out.exists() and log.stat().st_size > logged) or process.poll() is not None
        )
        time.sleep(draw.uniform(0, 0.15))
        process.kill()
    return process.returncode != 0


@pytest.mark.timeout(60 + 5 * KILLS)
def test_kills_at_random_moments_corrupt_and_lose_nothing(tmp_path):
    draw = random.Random(5)
    with nginx(files=400, size=9000, speed=2_000_000, conns=100) as site:
        expected = {f"{number}.jpg": site.content(number) for number in range(site.files)}
        urls = site.urls("flaky")
        for number in range(4):
            expected[f"big{number}"] = content(1_000_000, number)
            (site.home / "files" / f"big{number}").write_bytes(expected[f"big{number}"])
            urls.insert(number * 50, f"{site.url}/conn/big{number}")
        listing, log = tmp_path / "list", site.home / "requests.tsv"
        listing.write_text("\n".join(urls))
        kills = 0
        while kills < KILLS:
            out, before = tmp_path / str(kills), {}
            for _ in range(3):
                kills += killed_at_random(listing, out, log, draw)
                now = files_in(out)
                assert before.items() <= now.items() <= expected.items()
                before = now
            summary = download(listing, out)
            assert (summary.skipped, summary.failed) == (len(before), 0)
            assert files_in(out) == expected
            assert not list((out / ".letup" / "parts").iterdir())


def has_checkpoint(out, scratch):
    """Reads a copy of the manifest, since the run holds its lock."""
    copy = shutil.copytree(out / ".letup", scratch / "copy", dirs_exist_ok=True)
    with closing(sqlite3.connect(copy / "state.db")) as database:
        return database.execute("SELECT 1 FROM parts").fetchone()


def held_halfway(handler):
    handler.send(200, {"Content-Length": len(BODY), "ETag": TAG}, BODY[:300_000])
    stall(handler)


@pytest.mark.skipif(os.name != "posix", reason="sends signals")
@pytest.mark.parametrize(("name", "status"), [("SIGINT", 130), ("SIGTERM", 130), ("SIGKILL", -9)])
def test_a_run_that_is_stopped_mid_file_is_resumed(out, tmp_path, name, status):
    with scripted(held_halfway, ranged(BODY)) as server:
        with start(f"{server.url}/a", "-o", out) as process:
            wait_until(lambda: any(part.stat().st_size for part in out.glob(".letup/parts/*")))
            wait_until(lambda: name != "SIGKILL" or has_checkpoint(out, tmp_path))
            process.send_signal(getattr(signal, name))
            said, complained = process.communicate()
        assert (process.returncode, files_in(out)) == (status, {})
        assert download([f"{server.url}/a"], out).bytes < len(BODY)
    assert files_in(out) == {"a": BODY}
    if status == 130:
        assert "0 files downloaded" in said
        assert complained.endswith("letup: interrupted. Run the same command to resume.\n")


@pytest.mark.skipif(os.name != "posix", reason="sends signals")
def test_many_interrupts_in_a_row_end_the_run_as_one_does(out):
    with scripted(held_halfway) as server, start(f"{server.url}/a", "-o", out) as process:
        wait_until(lambda: any(part.stat().st_size for part in out.glob(".letup/parts/*")))
        for _ in range(20):
            process.send_signal(signal.SIGINT)
            time.sleep(0.0002)
        _, complained = process.communicate()
    assert process.returncode in (130, -signal.SIGINT)  # the last may come as Python exits
    assert complained.endswith("letup: interrupted. Run the same command to resume.\n")


def with_room_for(room):
    def write(descriptor, data, real=os.write):
        nonlocal room
        if not room:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        written = real(descriptor, data[:room])
        room -= written
        return written

    return write


@pytest.mark.parametrize("room", [0, 1000, 200_000, 499_999])
def test_a_full_disk_stops_the_run_and_a_rerun_completes_it(out, monkeypatch, room):
    with scripted(ranged(BODY)) as server:
        with monkeypatch.context() as patch:
            patch.setattr(os, "write", with_room_for(room))
            with pytest.raises(OSError, match="No space"):
                download([f"{server.url}/a"], out)
        assert files_in(out) == {}
        assert download([f"{server.url}/a"], out).bytes == len(BODY) - room
    assert files_in(out) == {"a": BODY}


def test_a_disk_that_fills_among_small_files_names_only_the_whole_ones(site, out, monkeypatch):
    urls = site.urls("open")[:60]
    with monkeypatch.context() as patch:
        patch.setattr(os, "write", with_room_for(20 * site.size + 1000))
        with pytest.raises(OSError, match="No space"):
            download(urls, out)
    assert len(files_in(out)) == 20
    assert download(urls, out).downloaded == 40
    assert files_in(out) == {f"{n}.jpg": site.content(n) for n in range(60)}


def test_a_crash_between_the_record_and_the_rename_loses_nothing(site, out, monkeypatch):
    def crash(source, target):
        raise SystemExit

    out.mkdir()
    (out / "0.jpg").write_bytes(bytes(site.size))
    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", crash)
        with pytest.raises(SystemExit):
            download(site.urls("open")[:1], out, overwrite=True)
    assert files_in(out) == {"0.jpg": bytes(site.size)}
    assert download(site.urls("open")[:1], out).downloaded == 1
    assert files_in(out) == {"0.jpg": site.content(0)}
