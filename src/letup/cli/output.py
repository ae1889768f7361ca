"""Writes results to stdout and errors to stderr, and escapes text from outside."""

import json
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from letup.errors import InputError

if TYPE_CHECKING:
    from rich.console import Console


def printable(text: str) -> str:
    """Escapes control codes in text from a file or a server, so that a terminal ignores them."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def print_error(message: str) -> None:
    print(f"letup: {printable(message)}", file=sys.stderr)


def print_warning(message: str) -> None:
    """As `print_error`, during a run: a closed terminal must not cost the answers in flight."""
    with suppress(OSError):
        print_error(message)


def print_json(result: Mapping[str, object]) -> None:
    print(json.dumps(result, allow_nan=False))


def console(*, stderr: bool = False) -> "Console":
    """A console that reads no markup in plain strings; style goes through `rich.text.Text`."""
    from rich.console import Console

    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def write_file(path: Path, text: str) -> None:
    try:
        path.write_text(text, encoding="utf-8", newline="\n")
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None


def with_flags(limit: str, flags: str | None) -> str:
    """Follows a limit's words with the flags that would state it, last so that they copy well."""
    return f"{limit}. To state it: {flags}" if flags else limit
