"""Opens a user's text: a list of URLs, or a file of requests, headers or cookies."""

import io
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any, cast

from letup.errors import InputError

STDIN = "-"
PADDING = " \t\n\N{NO-BREAK SPACE}\N{BYTE ORDER MARK}\N{ZERO WIDTH SPACE}\x1a"
"""What is stripped from both ends of a line or a cell."""

WINDOWS_1252 = "cp1252"
"""The encoding of Excel's CSV in Western Europe and the Americas."""
UNICODE = ("utf_8", "utf_16", "utf_32")
"""The encodings that can be recognized with certainty."""
UNDECODED = re.compile("[\udc80-\udcff]")
"""Matches what `open_text` puts in place of a byte that is not valid in the file's encoding."""

SAMPLE_SIZE = 4 * 1024 * 1024
"""The encoding is detected from this many bytes at the start."""
MAX_INFLATION = 400
"""How many times its own size a gzip file may unpack to, once past `_INFLATION_FROM` bytes."""

_INFLATION_FROM = 4_000_000


class ReadError(InputError):
    """A file cannot be read to its end. `reason` is the cause, without the file's name."""

    reason: str


def source_name(name: str) -> str:
    return "stdin" if name == STDIN else name


@contextmanager
def open_text(
    name: str, encoding: str | None = None, candidates: tuple[str, ...] = UNICODE
) -> Iterator[io.TextIOWrapper]:
    """Opens a file or stdin as a stream of text, and unpacks it if it is gzip.

    Bytes that cannot be decoded stay in the text as `UNDECODED`, so that the reader can name
    their line. A byte order mark may stay too, and is part of `PADDING`.

    Args:
        name: A path, or `-` for stdin.
        encoding: The user's choice. Without one, it is detected.
        candidates: The encodings that may be detected.

    Raises:
        ReadError: The file cannot be opened, or fails while the block reads it.
    """
    try:
        with open(0 if name == STDIN else name, "rb", SAMPLE_SIZE, closefd=name != STDIN) as file:
            stream = cast(io.BufferedReader, file)
            if stream.peek().startswith(b"\x1f\x8b"):
                stream = io.BufferedReader(_Unpacked(stream), SAMPLE_SIZE)
            encoding = encoding or _detect(_sample(stream), candidates)
            yield io.TextIOWrapper(stream, encoding, "surrogateescape")
    except UnicodeError:
        raise _read_error(name, f"it is not valid {encoding}: see --encoding") from None
    except OSError as error:
        raise _read_error(name, error.strerror or str(error)) from None


def is_pipe(stream: Any) -> bool:
    """Whether the `buffer` of an open text yields its bytes as another program writes them."""
    return not (stream.seekable() or isinstance(stream.raw, _Unpacked))


def _detect(sample: bytes, candidates: tuple[str, ...]) -> str:
    """The candidate that a byte order mark names, or else the first that fits the whole sample."""
    from charset_normalizer import from_bytes

    # The library also scores how much like prose a text reads. URLs do not, and by that score
    # some valid UTF-8 would lose to Windows-1252, so it is given one character to score.
    match = from_bytes(
        sample,
        cp_isolation=list(candidates),
        preemptive_behaviour=False,
        steps=1,
        chunk_size=1,
        threshold=100,
    ).best()
    return match.encoding if match else "utf_8"


def _sample(stream: io.BufferedReader) -> bytes:
    """The start of a stream, which stays unread. It does not wait for more than a pipe has."""
    start = stream.peek()
    if len(start) < SAMPLE_SIZE and not is_pipe(stream):
        return start
    # Whole lines, and an even number of bytes, so that no character is cut in two.
    return start[: (start.rfind(b"\n") + 1) // 2 * 2]


def _read_error(name: str, reason: str) -> ReadError:
    error = ReadError(f"cannot read {source_name(name)}: {reason}")
    error.reason = reason
    return error


class _Unpacked(io.RawIOBase):
    """The content of a gzip stream. Reading raises `OSError` if it is damaged, or is a bomb."""

    def __init__(self, packed: io.BufferedReader) -> None:
        from gzip import GzipFile

        self._packed, self._packed_size = packed, 0
        self._content = GzipFile(fileobj=cast(Any, SimpleNamespace(read=self._read_packed)))

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            size = self._content.readinto(buffer)
        except EOFError:
            raise OSError("its gzip data is cut short") from None
        except (OSError, zlib.error):
            raise OSError("its gzip data is damaged") from None
        if self._content.tell() > max(_INFLATION_FROM, MAX_INFLATION * self._packed_size):
            raise OSError(
                f"it unpacks to over {MAX_INFLATION} times its size, as a gzip bomb does: "
                "if you trust it, unpack it first"
            )
        return size

    def _read_packed(self, size: int) -> bytes:
        data = self._packed.read(min(size, 1024))  # so that the count is not far ahead
        self._packed_size += len(data)
        return data
