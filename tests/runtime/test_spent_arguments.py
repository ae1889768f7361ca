"""A retry must not silently get the rest of an argument that the last attempt read."""

import asyncio
import io
import tempfile
from functools import partial

import pytest

import letup

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def failing_once(read):
    results = []

    def upload(*args, **kwargs):
        results.append(read())
        if len(results) == 1:
            raise ConnectionError
        return results[-1]

    return upload


@pytest.fixture(params=[{}, {"concurrency": 2}], ids=["retries only", "with a limit"])
def guard(request):
    return letup.Guard(on=OSError, initial=0, **request.param)


@pytest.fixture(params=[io.BytesIO, tempfile.NamedTemporaryFile, tempfile.SpooledTemporaryFile])
def file(request):
    with request.param() as file:
        file.write(b"data")
        file.seek(0)
        yield file


@pytest.mark.parametrize("size", [-1, 2])
def test_a_file_that_was_read_gives_a_warning_at_the_callers_line(guard, file, size):
    with pytest.warns(RuntimeWarning, match="file in argument 1 .* inside the guarded") as caught:
        guard.call(failing_once(lambda: file.read(size)), file)
    assert caught[0].filename == __file__


def test_a_file_in_a_form_of_an_async_call_gives_a_warning(guard, file):
    upload = failing_once(file.read)

    async def post(files):
        return upload()

    with pytest.warns(RuntimeWarning, match="file in argument files"):
        asyncio.run(guard.acall(partial(post, files={"photo": ("a.jpg", file)})))


def test_a_generator_that_was_read_gives_a_warning(guard):
    rows = (row for row in "abc")
    with pytest.warns(RuntimeWarning, match="generator in argument rows"):
        guard.call(failing_once(lambda: list(rows)), rows=rows)


def test_a_file_that_is_rewound_before_the_retry_gives_none(guard, file):
    rewinding = guard.using(before_retry=lambda error, attempt, file: file.seek(0))
    assert rewinding.call(failing_once(file.read), file) == b"data"


def test_an_unread_file_and_a_log_give_none(guard, file, tmp_path):
    with (tmp_path / "log").open("w") as log:
        assert guard.call(failing_once(lambda: log.write("tried")), file, log) == 5


def test_a_stream_that_resumes_without_its_arguments_gives_none(guard, file):
    def pieces(file):
        yield file.read(2)
        raise ConnectionError

    with guard.stream(pieces, file, resume=lambda _: [file.read()]) as items:
        assert list(items) == [b"da", b"ta"]
