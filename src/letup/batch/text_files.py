"""Opens the text files of requests and of headers."""

import gzip
import io
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

from letup.batch.encodings import MARK_INVALID, encoding_of
from letup.errors import InputError

STDIN = "-"
PADDING = " \t\n\N{NO-BREAK SPACE}\N{BYTE ORDER MARK}\N{ZERO WIDTH SPACE}\x1a"
"""What is stripped from both ends of a line."""


def source_name(name: str) -> str:
    return "stdin" if name == STDIN else name


@contextmanager
def open_text(name: str, encoding: str | None = None) -> Iterator[IO[str]]:
    """Opens a file, a gzip file or stdin. Raises `InputError` if it cannot be read to its end."""
    try:
        with ExitStack() as stack:
            stream: Any = sys.stdin.buffer
            if name != STDIN:
                stream = stack.enter_context(Path(name).open("rb"))
            if stream.peek(2).startswith(b"\x1f\x8b"):
                stream = gzip.GzipFile(fileobj=stream)
            yield io.TextIOWrapper(stream, encoding_of(stream.peek(4), encoding), MARK_INVALID)
    except (OSError, EOFError, UnicodeError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"cannot read {source_name(name)}: {reason}") from None
