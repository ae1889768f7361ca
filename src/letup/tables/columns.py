"""Matches the names of columns with a table's headings, and finds the row that is its header."""

import unicodedata
from collections.abc import Collection, Iterable, Sequence
from typing import TypeVar

from letup.batch.text_files import PADDING
from letup.batch.urls import INVISIBLE
from letup.tables.text import Unreadable, listed, shown

SEPARATORS = "\t,;|"
MAX_TITLE = 100
"""The header is among this many rows at the start."""

Place = TypeVar("Place")


def name_key(name: str) -> str:
    """A column's name in a form that ignores letter case and spacing."""
    words = name.strip(PADDING + INVISIBLE).split()
    return unicodedata.normalize("NFC", " ".join(words)).casefold()


def place_of(name: str, headings: Sequence[str]) -> int:
    """The index of a column. Raises `Unreadable` unless exactly one heading is its name."""
    places = [place for place, it in enumerate(headings) if it == name] or [
        place for place, it in enumerate(headings) if name_key(it) == name_key(name)
    ]
    if not places:
        raise Unreadable(f"it has no column {shown(name)}, only {listed(headings)}")
    if len(places) > 1:
        raise Unreadable(f"it has {len(places)} columns named {shown(name)}: rename the others")
    return places[0]


def find_header(
    rows: Iterable[tuple[Place, Sequence[str]]], wanted: Collection[str]
) -> Place | None:
    """The place of the first row that has the most `wanted` headings. Rows above it are a title.

    Raises `Unreadable` if a row above it has them too, as its only cell.
    """
    keys = set(map(name_key, wanted))
    named = [(place, set(map(name_key, cells)) - {""}) for place, cells in rows]
    if not named:
        return None
    best = max(named, key=lambda it: (len(keys & it[1]), len(it[1]) > 1))
    if any(headings == keys for _, headings in named[: named.index(best)]):
        raise Unreadable(
            f"two rows may be the header of {listed(list(wanted))}: delete the first if it is a "
            "title, or else put the second in quotes"
        )
    return best[0]


def distinct(names: Sequence[str]) -> list[str]:
    """Makes column names unique, by adding the column number to an empty or repeated one."""
    seen: dict[str, None] = {}
    for number, written in enumerate(names, 1):
        name = written.strip(INVISIBLE)
        while not name or name in seen:
            name = f"{name} {number}".strip()
        seen[name] = None
    return list(seen)
