"""Nothing is trusted before it is on disk. The tests watch the order of syncs and renames."""

import errno
import os
import sys
import threading
from pathlib import Path

import pytest

from letup.fetch import download
from letup.fetch.storage import sync
from tests.fetch.servers import content, echo, files_in, ranged, ranges_asked
from tests.rig.scripted import reply, scripted

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

BODY = content(500_000)


@pytest.fixture
def events(out, monkeypatch):
    """In order: ("sync", path, its bytes) and ("rename", target, its bytes)."""
    seen = []

    def note(path):
        if path.is_dir():
            seen.append(("sync", path, None))
        elif path.name != "state.db":  # closing that would drop SQLite's lock
            seen.append(("sync", path, path.read_bytes()))

    def fsync(descriptor, real=os.fsync):
        note(Path(f"/proc/self/fd/{descriptor}").readlink())
        real(descriptor)

    def sync_file_system(descriptor, real=sync._sync_file_system):
        with lock:
            for path in [out, *out.rglob("*")]:
                note(path)
        return real(descriptor)

    def replace(source, target, real=os.replace):
        with lock:
            seen.append(("rename", Path(target), Path(source).read_bytes()))
            real(source, target)

    lock = threading.Lock()
    monkeypatch.setattr(os, "fsync", fsync)
    monkeypatch.setattr(os, "replace", replace)
    monkeypatch.setattr(sync, "_sync_file_system", sync_file_system)
    return seen


@pytest.mark.parametrize("files", [3, 60])
def test_a_file_and_its_record_are_synced_before_its_rename_and_its_folder_after(
    site, out, events, files
):
    assert download(site.urls("open")[:files], out, name="in/{name}").downloaded == files
    renames = [place for place, event in enumerate(events) if event[0] == "rename"]
    assert len(renames) == files
    for place in renames:
        _, target, body = events[place]
        synced = [(path, data) for kind, path, data in events[:place] if kind == "sync"]
        assert any(data == body for _, data in synced)
        name = f"in/{target.name}".encode()
        assert any(name in data for path, data in synced if path.name == "state.db-wal")
        assert {out, target.parent} <= {path for _, path, _ in events[place:]}


def test_an_adopted_file_is_synced(out, events):
    out.mkdir()
    (out / "a").write_bytes(b"/a")
    with scripted(echo) as server:
        assert download([f"{server.url}/a"], out, adopt=True).skipped == 1
    assert ("sync", out / "a", b"/a") in events


def test_a_part_is_resumed_only_as_far_as_it_was_synced(out, events):
    with scripted(ranged(BODY, cut_after=200_000), ranged(BODY)) as server:
        download([f"{server.url}/a"], out, retries=0)
        (part,) = (out / ".letup" / "parts").iterdir()
        assert ("sync", part, BODY[:200_000]) in events
        part.write_bytes(BODY[:200_000] + bytes(100_000))
        download([f"{server.url}/a"], out)
    assert ranges_asked(server) == [None, "bytes=200000-"]
    assert files_in(out) == {"a": BODY}


def test_a_sync_that_fails_ends_the_run_and_replaces_nothing(out, monkeypatch):
    failures = [OSError(errno.EIO, os.strerror(errno.EIO))]

    def fail_once(descriptor):
        if failures:
            raise failures.pop()

    with scripted(reply(200, body=b"old"), reply(200, body=b"new")) as server:
        download([f"{server.url}/a"], out)
        with monkeypatch.context() as patch:
            patch.setattr(os, "fsync", fail_once)
            with pytest.raises(OSError, match="Input/output error"):
                download([f"{server.url}/a"], out, refresh=True)
        assert files_in(out) == {"a": b"old"}
        download([f"{server.url}/a"], out)
    assert files_in(out) == {"a": b"new"}


def test_downloads_go_on_while_the_disk_is_busy(out, monkeypatch):
    syncing, asked = threading.Event(), threading.Event()
    overlapped = []

    def slow_sync(descriptor):
        syncing.set()
        overlapped.append(asked.wait(10))

    def urls():
        yield f"{server.url}/a"
        syncing.wait(10)
        yield f"{server.url}/b"

    monkeypatch.setattr(os, "fsync", slow_sync)
    with scripted(echo, lambda handler: (asked.set(), echo(handler))) as server:
        assert download(urls(), out).downloaded == 2
    assert set(overlapped) == {True}
