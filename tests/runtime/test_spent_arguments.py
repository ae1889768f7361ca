"""A retry never gets only the rest of a file or an iterator that the last attempt read."""

import asyncio
import csv
import io
import itertools
import os
import sqlite3
import tempfile
from contextlib import closing
from functools import partial
from pathlib import Path
from unittest.mock import MagicMock

import anyio
import pytest

import letup
from tests.runtime.modes import Script

spent = partial(pytest.raises, ConnectionError, match="only the rest of a file or an iterator")


@pytest.fixture
def send():
    """Returns its argument, but fails the first time."""
    script = Script(ConnectionError, None)
    return lambda value: script() or value


@pytest.fixture
def guard():
    return letup.Guard(on=OSError, initial=0)


@pytest.fixture(params=[io.BytesIO, tempfile.NamedTemporaryFile, tempfile.SpooledTemporaryFile])
def file(request):
    with request.param() as file:
        file.write(b"data")
        file.seek(0)
        yield file


@pytest.mark.parametrize("size", [-1, 2])
def test_a_file_that_was_read_ends_the_call_with_its_error(guard, send, file, size):
    with spent():
        guard.call(lambda file: send(file.read(size)), file)
    assert (guard.stats().attempts, guard.stats().gave_up) == (1, 1)


def test_so_does_a_file_in_a_closure(guard, send, file):
    with spent():
        guard.call(lambda: send(file.read()))


def test_so_does_a_file_in_a_form(guard, send, file):
    async def post(**options):
        return send(options["files"]["photo"][1].read())

    with spent():
        asyncio.run(guard.acall(partial(post, files={"photo": ("a.jpg", file)})))


@pytest.mark.parametrize(
    "make", [iter, csv.reader, partial(map, str), lambda rows: (row for row in rows)]
)
def test_so_does_an_iterator(guard, send, make):
    with spent():
        guard.using(timeout=60).call(lambda rows: send(list(rows)), rows=make("abc"))


def test_so_do_a_pipe_and_the_lines_of_a_text_file(guard):
    def first_line(lines):
        raise ConnectionError(next(lines))

    reader, writer = os.pipe()
    os.write(writer, b"a\nb\n")
    os.close(writer)
    with os.fdopen(reader) as pipe, Path(__file__).open() as text:
        for lines in (pipe, text):
            with spent():
                guard.call(first_line, lines)


def test_so_do_an_async_generator_and_an_async_file(guard):
    async def rows():
        yield 1

    async def upload(source):
        raise ConnectionError([row async for row in source])

    async def main():
        async with await anyio.open_file(__file__) as file:
            for source in (rows(), file):
                with spent():
                    await guard.acall(upload, source)

    asyncio.run(main())


def test_an_outer_guard_that_opens_the_file_anew_retries(guard, send):
    def upload():
        return guard.call(lambda file: send(file.read()), io.BytesIO(b"data"))

    assert letup.Guard(on=OSError, initial=0).call(upload) == b"data"


@pytest.mark.parametrize("start", [0, 1])
def test_before_retry_may_seek_back(guard, send, file, start):
    file.seek(start)
    rewinding = guard.using(before_retry=lambda error, attempt, file: file.seek(start))
    assert rewinding.call(lambda file: send(file.read()), file) == b"data"[start:]


def test_a_before_retry_that_does_not_seek_changes_nothing(guard, send, file):
    with spent():
        guard.using(before_retry=lambda *_: None).call(lambda file: send(file.read()), file)


def test_the_function_may_seek_back(guard, send, file):
    def upload(file):
        file.seek(0)
        return send(file.read())

    assert guard.call(upload, file) == b"data"


def test_what_was_not_read_is_retried(guard, send, file):
    def upload(file, rows):
        return send(None) or (file.read(), list(rows))

    assert guard.call(upload, file, (row for row in "ab")) == (b"data", ["a", "b"])


def test_logs_cursors_counters_and_mocks_are_retried(guard, send, tmp_path):
    def work(logs, memory, cursor, numbers, client):
        for log in logs:
            print("trying", file=log)
        memory.write("trying")
        client.get(next(numbers))
        return send(cursor.execute("select 7").fetchone())

    with (
        (tmp_path / "new").open("w") as new,
        (tmp_path / "old").open("a+") as old,
        closing(sqlite3.connect(":memory:")) as database,
    ):
        others = io.StringIO(), database.cursor(), itertools.count(), MagicMock()
        assert guard.call(work, [new, old], *others) == (7,)


def test_a_stream_that_resumes_without_its_arguments_is_retried(guard, file):
    def pieces(file):
        yield file.read(2)
        raise ConnectionError

    with guard.stream(pieces, file, resume=lambda _: [file.read()]) as items:
        assert list(items) == [b"da", b"ta"]
