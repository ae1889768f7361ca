"""Decompresses and decodes a list's bytes into lines, without waiting for more than it needs."""

import codecs
import io
import re
import zlib
from collections.abc import Iterator
from itertools import chain

from letup.batch.encodings import INVALID, MARK_INVALID, encoding_of
from letup.fetch.inputs.formats.rows import ListFormat, Unreadable

MAX_LINE = 4_000_000
"""Characters in one line, one quoted record, or one item of a JSON array."""
MAX_INFLATION = 400
"""How many times its own size a gzip list may unpack to, once past `_INFLATION_FROM` bytes."""

_INFLATION_FROM = 4_000_000
_CHUNK = 65_536
_GZIP = b"\x1f\x8b"
_NOT_TEXT = {
    b"\xd0\xcf\x11\xe0": "an old Office file: save it as xlsx or CSV",
    b"\x28\xb5\x2f\xfd": "packed with zstd: unpack it, or pipe it in through zstdcat",
    b"\xfd7zX": "packed with xz: unpack it, or pipe it in through xzcat",
    b"BZh9": "packed with bzip2: unpack it, or pipe it in through bzcat",
    b"%PDF": "a PDF file, not a list",
    b"{\\rt": "rich text: save it as plain text",
    _GZIP: "packed with gzip twice: unpack it once",
}
_NOT_UTF8 = re.compile("[\udc80-\udcff]+")


def chunks_of(stream: io.BufferedIOBase) -> tuple[bytes, Iterator[bytes], bool]:
    """The list's first four bytes, all its bytes, and whether they had to be unpacked."""
    start, chunks = _peek(iter(lambda: stream.read1(_CHUNK), b""))
    packed = start.startswith(_GZIP)
    return *(_peek(_unpacked(chunks)) if packed else (start, chunks)), packed


def text_of(start: bytes, chunks: Iterator[bytes], form: ListFormat) -> Iterator[str]:
    """Pieces of text, with every kind of line end as `\\n`."""
    for magic, kind in _NOT_TEXT.items():
        if start.startswith(magic):
            raise Unreadable(f"it is {kind}")
    encoding = encoding_of(start, form.encoding)
    errors = "surrogateescape" if encoding == "utf-8-sig" else "replace"
    letters = codecs.getincrementaldecoder(encoding)(MARK_INVALID if form.encoding else errors)
    decoder = io.IncrementalNewlineDecoder(letters, True)
    line, warned = 1, False
    for chunk in chain(chunks, [b""]):
        try:
            text = decoder.decode(chunk, final=not chunk)
        except UnicodeError as error:
            raise Unreadable(f"it is not {encoding} ({error}): see --encoding") from None
        valid, invalid, _ = text.partition(INVALID)
        if invalid:
            yield valid
            line += valid.count("\n")
            raise Unreadable(f"line {line} is not valid {encoding}: see --encoding")
        if not text.isascii() and (stray := _NOT_UTF8.search(text)):
            if not warned:
                warned, where = True, line + text.count("\n", 0, stray.start())
                form.warn(
                    "the encoding",
                    f"line {where} is not UTF-8, and is read as Windows-1252; "
                    "--encoding names another, such as cp1251",
                )
            text = _NOT_UTF8.sub(_as_windows_text, text)
        line += text.count("\n")
        yield text


def lines_of(pieces: Iterator[str]) -> Iterator[tuple[int, str]]:
    """Yields each line with its number. A run of empty lines may be shortened to one."""
    number, rest = 0, ""
    for piece in pieces:
        *whole, rest = (rest + piece).split("\n")
        if any(whole):
            yield from enumerate(whole, number + 1)
        elif whole:
            yield number + 1, ""
        number += len(whole)
        if len(rest) > MAX_LINE:
            raise Unreadable(f"line {number + 1} is longer than {MAX_LINE:,} characters")
    if rest:
        yield number + 1, rest


def _peek(chunks: Iterator[bytes]) -> tuple[bytes, Iterator[bytes]]:
    start = b""
    while len(start) < 4 and (chunk := next(chunks, b"")):
        start += chunk
    return start[:4], chain([start] if start else [], chunks)


def _as_windows_text(stray: re.Match[str]) -> str:
    """Decodes bytes that are not UTF-8 as Windows-1252, the usual encoding of Excel's exports."""
    return stray[0].encode(errors="surrogateescape").decode("cp1252", errors="replace")


def _unpacked(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Decompresses gzip. `GzipFile` would block on a pipe, and hides how much it has read."""
    member = zlib.decompressobj(wbits=31)
    packed = unpacked = 0
    for chunk in chunks:
        packed += len(chunk)
        while chunk := chunk.lstrip(b"\0") if member.eof else chunk:
            if member.eof:
                member = zlib.decompressobj(wbits=31)
            try:
                piece = member.decompress(chunk, _CHUNK)
            except zlib.error:
                raise Unreadable("its gzip data is damaged") from None
            chunk = member.unused_data if member.eof else member.unconsumed_tail
            unpacked += len(piece)
            if unpacked > max(_INFLATION_FROM, MAX_INFLATION * (packed - len(chunk))):
                raise Unreadable(
                    f"it unpacks to over {MAX_INFLATION} times its size, as a gzip bomb does: "
                    "if you trust it, unpack it first"
                )
            if piece:
                yield piece
    if not member.eof:
        raise Unreadable("its gzip data is cut short")
