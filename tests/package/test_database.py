import multiprocessing
import os
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

import pytest

from letup.database import Format, SharedConnection, connect, explained, transaction
from letup.errors import InputError, StoreError

NOTES = Format("notebook", b"note", 1, ("CREATE TABLE notes (text)",))


def other_programs_database(path):
    with closing(sqlite3.connect(path)) as db:
        db.execute("CREATE TABLE notes (text)")


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda path: path.write_text("a,b\n1,2\n"), "is not a letup notebook"),
        (other_programs_database, "is not a letup notebook"),
        (lambda path: connect(path, replace(NOTES, application_id=b"else")).close(), "is not a"),
        (lambda path: connect(path, replace(NOTES, version=2)).close(), "newer letup .format 2"),
    ],
)
def test_a_wrong_file_is_refused_and_left_as_it_is(tmp_path, write, message):
    path = tmp_path / "file"
    write(path)
    before = path.read_bytes()
    with pytest.raises(InputError, match=message):
        connect(path, NOTES)
    assert path.read_bytes() == before
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("name", "message"), [("", "is a folder"), ("a/b", "folder does not exist"), ("a", "no such")]
)
def test_a_wrong_path_is_named(tmp_path, name, message):
    with pytest.raises(InputError, match=message):
        connect(tmp_path / name, NOTES, create=False)


def test_many_can_create_one_file_at_once(tmp_path):
    def add(number):
        with closing(connect(tmp_path / "file", NOTES, fsync=False)) as db:
            db.execute("INSERT INTO notes VALUES (?)", (number,))

    with ThreadPoolExecutor(8) as threads:
        list(threads.map(add, range(8)))
    with closing(connect(tmp_path / "file", NOTES)) as db:
        assert db.execute("SELECT count(*) FROM notes").fetchone() == (8,)


def test_an_exclusive_connection_locks_others_out(tmp_path):
    connect(tmp_path / "file", NOTES).close()
    first = connect(tmp_path / "file", NOTES, exclusive=True)
    with closing(first), pytest.raises(StoreError, match="locked by another process"):
        connect(tmp_path / "file", NOTES, timeout=0)


def test_a_full_disk_is_named_and_undoes_the_transaction(tmp_path):
    def write():
        with explained("file", NOTES), transaction(db):
            db.execute("INSERT INTO notes VALUES ('short')")
            db.execute("INSERT INTO notes VALUES (zeroblob(100000))")

    with closing(connect(tmp_path / "file", NOTES)) as db:
        db.execute("PRAGMA max_page_count = 4")
        with pytest.raises(StoreError, match="cannot write file: the disk is full"):
            write()
        assert db.execute("SELECT count(*) FROM notes").fetchone() == (0,)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_still_writes_to_the_file_after_its_parent_closes_it(tmp_path):
    def add(text):
        with shared.use() as db:
            db.execute("INSERT INTO notes VALUES (?)", (text,))

    def child():
        add("child")
        step.wait(30)
        step.wait(30)
        add("child, later")

    forking = multiprocessing.get_context("fork")
    shared, step = SharedConnection(tmp_path / "file", NOTES), forking.Barrier(2)
    add("parent")
    process = forking.Process(target=child)
    process.start()
    step.wait(30)
    shared.close()
    step.wait(30)
    process.join()
    with shared.use() as db:
        assert db.execute("SELECT count(*) FROM notes").fetchone() == (3,)
    shared.close()
