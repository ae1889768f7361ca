"""Picks a value from an answer by a path, such as `choices.0.message.content`."""

import json
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import NamedTuple

from letup.errors import InputError, bad_value, quoted
from letup.send.json_limits import has_too_many_values
from letup.tables.json_records import is_too_deep

MISSING = object()

_INDEX = re.compile(r"-?[0-9]{1,9}")
_FENCED = re.compile(r"```\w*+\s*+(.*?)```", re.S)


class Pick(NamedTuple):
    """A column of the results, and the keys and indexes that lead to its value."""

    name: str
    path: tuple[str, ...]

    def value_in(self, answer: object) -> object:
        """The value, or `MISSING`. Where the path goes on from text, that is read as JSON."""
        value, key = answer, ""
        for step in self.path:
            if isinstance(value, str):
                value = _json_in(value)
            key += step
            if isinstance(value, dict) and key in value:
                value, key = value[key], ""
            elif isinstance(value, dict):
                key += "."  # a key may have a dot in it, as @odata.count has
            elif isinstance(value, list) and _is_index(key, value):
                value, key = value[int(key)], ""
            else:
                return MISSING
        return MISSING if key or is_too_deep(value) else value


def _is_index(key: str, items: list[object]) -> bool:
    return bool(_INDEX.fullmatch(key)) and -len(items) <= int(key) < len(items)


def _json_in(text: str) -> object:
    """The JSON that a model wrote, which it often puts in a Markdown code fence."""
    if not text.lstrip().startswith(("{", "[")) and (fenced := _FENCED.search(text)):
        text = fenced[1]
    if not has_too_many_values(text.encode(errors="replace")):
        with suppress(ValueError, RecursionError):
            return json.loads(text, strict=False)
    return MISSING


def parse_picks(given: str | Mapping[str, str] | Iterable[str]) -> tuple[Pick, ...]:
    """Reads `NAME=PATH`, or a mapping of the two. A path alone is named after its last step."""
    if isinstance(given, Mapping):
        pairs = [(str(name), str(path)) for name, path in given.items()]
    else:
        texts = [given] if isinstance(given, str) else given
        pairs = [it.partition("=")[::2] if "=" in it else ("", it) for it in texts]
    picks: dict[str, Pick] = {}
    for name, written in pairs:
        path = re.sub(r"\[(-?[0-9]+)\]", r".\1", written.strip()).removeprefix("$.").lstrip(".")
        if not all(steps := tuple(path.split("."))):
            raise bad_value(
                "pick", written, "give NAME=PATH, as in label=choices.0.message.content"
            )
        if (name := name.strip() or steps[-1]) in picks:
            raise InputError(f"two picks are named {quoted(name)}: give each as NAME=PATH")
        picks[name] = Pick(name, steps)
    return tuple(picks.values())
