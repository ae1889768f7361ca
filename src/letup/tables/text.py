"""Reads the lines of a table that is text, and words what is wrong with any table."""

from collections.abc import Iterable, Iterator, Sequence

from letup.batch.text_files import PADDING, UNDECODED
from letup.errors import quoted
from letup.redaction import without_url_secrets

COMMENT_PREFIXES = ("#", "// ", "```")
"""The last is a Markdown code fence, which is often pasted along with a list."""

MAX_LINE = 4_000_000
"""Characters in one line, one quoted record, or one item of a JSON array."""

NOT_TEXT = "it is not a text file, or it needs --encoding, such as utf-16-le"

Line = tuple[int, str]

_OTHER_FORMATS = {
    b"\xd0\xcf\x11\xe0": "an old Office file: save it as xlsx or CSV",
    b"\x28\xb5\x2f\xfd": "packed with zstd: unpack it, or pipe it in through zstdcat",
    b"\xfd7zX": "packed with xz: unpack it, or pipe it in through xzcat",
    b"BZh9": "packed with bzip2: unpack it, or pipe it in through bzcat",
    b"%PDF": "a PDF file, not a list",
    b"{\\rt": "rich text: save it as plain text",
    b"\x1f\x8b": "packed with gzip twice: unpack it once",
}


class Unreadable(Exception):
    """The file cannot be read any further. The message names the cause."""


def check_is_text(start: bytes) -> None:
    """Raises `Unreadable` if a file starts with the signature of a format that is not read."""
    for signature, kind in _OTHER_FORMATS.items():
        if start.startswith(signature):
            raise Unreadable(f"it is {kind}")


def check_decoded(line: int, text: str) -> None:
    """Raises `Unreadable` if a line has bytes that are not valid in the file's encoding."""
    if UNDECODED.search(text):
        raise Unreadable(
            f"line {line} has bytes that cannot be decoded: give the file's --encoding, "
            "such as cp1252 or shift_jis"
        )


def first_content(written: Iterator[str]) -> tuple[list[str], str]:
    """The blank lines and comments at the start, and the line after them."""
    above: list[str] = []
    size = 0
    for line in written:
        line = line.removeprefix("\N{BYTE ORDER MARK}")
        content = line.strip(PADDING + "\r")
        if (size := size + len(line)) > MAX_LINE or (
            content and not content.startswith(COMMENT_PREFIXES)
        ):
            return above, line
        above.append(line)
    return above, ""


def numbered(written: Iterable[str], end: str = "\n") -> Iterator[Line]:
    """Yields each line with its number, and without `end`."""
    for number, line in enumerate(written, 1):
        if len(line := line.removesuffix(end)) > MAX_LINE:
            raise Unreadable(f"line {number} is longer than {MAX_LINE:,} characters")
        if not line.isascii():
            check_decoded(number, line)
        yield number, line


def shown(text: str, most: int = 40) -> str:
    """Quotes a file's text in a message. What was taken for a heading may be a URL."""
    return quoted(without_url_secrets(text), most)


def listed(names: Sequence[str]) -> str:
    return ", ".join(shown(name, 30) for name in names[:20]) or "none"
