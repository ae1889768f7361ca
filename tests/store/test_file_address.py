"""Which file a `store` names, and what happens if it cannot be used."""

import json
import os
import pickle
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import pytest

import letup
from letup.http.httpx import Client
from tests.rig.programs import letup as run
from tests.rig.scripted import scripted
from tests.store.scenes import read_status

READ_ONLY = """
import os, sys, letup
from letup.store.file import storage
if os.getuid() == 0:
    os.setuid(65534)  # root may write anything
def call():
    return letup.Guard(on=OSError, name="api", store=sys.argv[1], rate=99).call(int)
os.chmod(sys.argv[1], 0o444)
try:
    call()
except letup.StoreError as error:
    print(error)
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def daily(store):
    return letup.Guard(on=OSError, name="api", store=store, quotas={"requests": "1/d"}, deadline=60)


@pytest.mark.parametrize(
    ("store", "file"),
    [
        ("limits.db", "limits.db"),
        (" limits.SQLite3\n", "limits.SQLite3"),
        ("./limits", "limits"),
        (Path("limits"), "limits"),
        ("~/limits.db", "home/limits.db"),
        (Path("~/limits.db"), "home/limits.db"),
        ("home/é 100%?#.db", "home/é 100%?#.db"),
    ],
)
def test_text_or_a_path_names_a_file_that_the_first_call_creates(monkeypatch, store, file):
    Path("home").mkdir()
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(Path("home").absolute()))
    guard = daily(store)
    assert not Path(file).exists()
    guard.call(int)
    assert [it["name"] for it in read_status(Path(file))] == ["api"]


@pytest.mark.parametrize(
    "store",
    [
        *("", "localhost", "cache.internal", "None", "$REDIS_URL", ":memory:", "localhost:6379"),
        *("localhost:6379/0", "//localhost:6379", "[::1]:6379", "redis:/x", "redis:localhost"),
        *("'redis://localhost'", "sqlite:///limits.db", "redis//me:secret@localhost"),
        Path("redis://localhost"),
    ],
)
def test_what_may_be_a_host_or_a_mistyped_url_is_no_file(store):
    with pytest.raises(letup.PolicyError, match=r"give a file such as limits\.db") as error:
        daily(store)
    assert "secret" not in str(error.value)


def test_a_relative_path_keeps_its_meaning_after_chdir_and_pickling(tmp_path, monkeypatch):
    guard, client = daily("limits.db"), Client(policy=letup.Policy(rate=9), store="limits.db")
    pickled = pickle.dumps(guard)
    Path("other").mkdir()
    monkeypatch.chdir("other")
    with client, scripted(200) as site:
        client.get(site.url)
    pickle.loads(pickled).call(int)
    assert [it["name"] for it in read_status(tmp_path / "limits.db")] == ["api", site.url]
    assert not list(Path().iterdir())


def write_database(statements):
    with closing(sqlite3.connect("limits.db")) as db:
        db.executescript(statements)


NEWER = f"PRAGMA application_id = {int.from_bytes(b'luSL')}; PRAGMA user_version = 99"
UNUSABLE = {
    "is a folder": Path("limits.db").mkdir,
    "is not a letup store of limits": lambda: write_database("CREATE TABLE users (name)"),
    "is not a letup": lambda: Path("limits.db").write_text("my notes\n" * 99),
    "was written by a newer letup": lambda: write_database(NEWER),
}


def contents():
    return {path.name: path.is_file() and path.read_bytes() for path in Path().iterdir()}


@pytest.mark.parametrize("cause", UNUSABLE)
def test_a_file_that_cannot_be_used_is_an_error_and_is_left_as_it_is(cause):
    UNUSABLE[cause]()
    before = contents()
    for use in (lambda: daily("limits.db").call(pytest.fail), lambda: read_status("limits.db")):
        with pytest.raises(letup.StoreError, match=rf"cannot be used .*limits\.db {cause}"):
            use()
    assert contents() == before


def test_a_missing_folder_is_an_error_and_is_not_made():
    with pytest.raises(letup.StoreError, match="its folder does not exist"):
        daily("missing/limits.db").call(pytest.fail)
    assert contents() == {}


@pytest.mark.skipif(os.name != "posix", reason="needs users")
def test_a_read_only_file_is_an_error():
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "limits.db")).touch()
        for path in (folder, file) if os.getuid() == 0 else ():
            os.chown(path, 65534, -1)
        done = subprocess.run([sys.executable, "-c", READ_ONLY, file], capture_output=True)
    assert f"cannot write {file}" in done.stdout.decode(), done.stderr


def test_status_reads_a_file_that_nobody_has_open_and_creates_nothing():
    environment = {**os.environ, "LETUP_STORE": "limits.db"}
    missing = run("status", env=environment)
    assert (missing.returncode, "no such file" in missing.stderr, contents()) == (1, True, {})
    with scripted(200) as site:
        assert run("fetch", site.url, "-o", "out", "--store", "limits.db").returncode == 0
    before = contents()
    assert set(before) == {"limits.db", "out"}
    [guard] = json.loads(run("status", "--json", env=environment).stdout)["guards"]
    assert (guard["name"], contents()) == (site.url, before)


def test_a_daily_quota_outlives_a_script_which_leaves_only_its_file():
    guard = "letup.Guard(on=OSError, name='api', store='limits.db', quotas={'requests': '1/d'})"
    subprocess.run([sys.executable, "-c", f"import letup; {guard}.call(int)"], check=True)
    assert set(contents()) == {"limits.db"}
    with pytest.raises(letup.DeadlineExceeded):
        daily("limits.db").using(deadline=0.3).call(pytest.fail)
