"""Reads a list from a real file or a real pipe."""

import os
import threading
from contextlib import contextmanager, suppress
from tempfile import NamedTemporaryFile

from letup.batch.text_files import ReadError
from letup.fetch.inputs.formats import ListFormat, Unreadable, open_list, read_rows

REJECTED = (Unreadable, ReadError)


@contextmanager
def in_file(data):
    with NamedTemporaryFile(buffering=0) as file:
        file.write(data)
        yield file.name


@contextmanager
def in_pipe(data, then=()):
    """A pipe that is given `data`, and each piece of `then` for as long as it is read."""
    source, sink = os.pipe()

    def write():
        with suppress(BrokenPipeError), open(sink, "wb", buffering=0) as pipe:  # noqa: PTH123
            pipe.write(data)
            pipe.writelines(then)

    writer = threading.Thread(target=write)
    writer.start()
    try:
        yield f"/dev/fd/{source}"
    finally:
        os.close(source)
        writer.join()


def read(data, place=in_file, **choices):
    """The rows and the warnings."""
    warnings = []
    form = ListFormat(**choices, warn=lambda kind, text: warnings.append(text))
    with (
        place(data.encode() if isinstance(data, str) else data) as name,
        open_list(name, form) as text,
    ):
        return list(read_rows(text, form)), warnings
