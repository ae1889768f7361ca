"""Reads one policy's settings from a TOML or JSON file."""

import json
import os
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from letup.errors import PolicyError, listed, quoted, unknown_name

MAX_BYTES = 1_000_000

# tomllib needs time and memory that grow with the square of the number of parts in a key.
_MAX_KEY_PARTS = 16
_KEY_PART = r"""[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+"""
_LONG_DOTTED_KEY = rf"(?:\.{_KEY_PART}){{{_MAX_KEY_PARTS}}}"

Table = dict[str, Any]

_COMMON_MISTAKES = {
    r"```": "remove the ``` lines",
    r"\xa0": "replace the no-break space with a plain one",
    r"[=:]\s*([\u201c\u2018]|(none|full|equal|decorrelated)\b|[0-9.]++(,[0-9]| ?[a-z/]))": (
        'a word, or a value with a unit or a comma, needs straight quotes, as in "1.5s"'
    ),
    r"(?m)^[ \t]*+(//|/\*)": "remove the // or /* comment",
    r",\s*}": "remove the comma before }",
}


@contextmanager
def errors_from_file(path: str | os.PathLike[str]) -> Iterator[None]:
    """Adds the file's path to the message of a `PolicyError` raised in the block."""
    try:
        yield
    except PolicyError as error:
        raise PolicyError(f"{os.fspath(path)}: {error}", setting=error.setting) from None


def read_settings(path: str | os.PathLike[str], name: str | None, known: Collection[str]) -> Table:
    """Returns one policy's settings. Their names are checked and normalized, their values not."""
    with errors_from_file(path):
        file = Path(path)
        document = _letup_section(_parse(_read_text(file), file.suffix.lower()), file.name)
        return _normalize_names(_choose_policy(document, name, known), known)


def _read_text(file: Path) -> str:
    try:
        with file.expanduser().open("rb") as stream:
            data = stream.read(MAX_BYTES + 1)
    except OSError as error:
        raise PolicyError(f"cannot read the policy file: {error.strerror}") from None
    if len(data) > MAX_BYTES:
        raise PolicyError(f"a policy file holds at most {MAX_BYTES:,} bytes")
    # Settings are ASCII, so a code page can only garble comments.
    text = data.decode(json.detect_encoding(data), "replace")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _parse(text: str, suffix: str) -> Table:
    import tomllib  # few commands are given a file, and all should start quickly

    if not text.strip():
        return {}
    is_json = suffix == ".json" or (suffix != ".toml" and text.lstrip().startswith("{"))
    if not is_json and (found := re.search(_LONG_DOTTED_KEY, text)):
        line = text.count("\n", 0, found.start()) + 1
        raise PolicyError(f"line {line} has a key with more than {_MAX_KEY_PARTS} dotted parts")
    try:
        document = json.loads(text, object_pairs_hook=_unique) if is_json else tomllib.loads(text)
    except RecursionError:
        raise PolicyError("nested too deeply for a policy file") from None
    except PolicyError:
        raise
    except ValueError as error:
        kind = "JSON" if is_json else "TOML"
        raise PolicyError(f"not valid {kind}: {error}{_likely_fix(text)}") from None
    if not isinstance(document, dict):
        raise PolicyError('a policy is an object of settings, such as {"retries": 3}')
    return document


def _likely_fix(text: str) -> str:
    fixes = (fix for pattern, fix in _COMMON_MISTAKES.items() if re.search(pattern, text))
    return next((f"; {fix}" for fix in fixes), "")


def _unique(pairs: Iterable[tuple[str, Any]]) -> Table:
    table: Table = {}
    for key, value in pairs:
        if key in table:
            raise PolicyError(f"{quoted(key)} is given twice: keep one")
        table[key] = value
    return table


def _letup_section(document: Table, filename: str) -> Table:
    tool = document.get("tool")
    section = tool.get("letup") if isinstance(tool, dict) else None
    if isinstance(section, dict):
        return section
    if filename == "pyproject.toml":
        raise PolicyError("there is no [tool.letup] or [tool.letup.NAME] table")
    return document


def _normalize(name: str) -> str:
    return name.strip().lower().replace("-", "_").replace(" ", "_")


def _choose_policy(document: Table, name: str | None, known: Collection[str]) -> Table:
    named = {
        key: value
        for key, value in document.items()
        if isinstance(value, dict) and _normalize(key) not in known
    }
    if name is not None:
        if not named:
            raise PolicyError(f"there is no policy named {quoted(name)}, nor any other named one")
        alike = [key for key in named if _normalize(key) == _normalize(name)]
        if name not in named and len(alike) != 1:
            raise unknown_name("policy", name, named)
        return named[name if name in named else alike[0]]
    # A table with no setting in it is a misspelt [breaker] or [budget], to be reported as one.
    policies = {key: table for key, table in named.items() if _has_setting(table, known)}
    loose = {key: value for key, value in document.items() if key not in policies}
    if loose:
        return loose
    if not policies:
        raise PolicyError("the file holds no settings")
    if len(policies) > 1:
        raise PolicyError(f"name one of its policies: {listed(map(quoted, policies))}")
    return policies.popitem()[1]


def _has_setting(table: Table, known: Collection[str]) -> bool:
    return any(_normalize(key) in known for key in table)


def _normalize_names(table: Table, known: Collection[str]) -> Table:
    settings = _unique((_normalize(key), value) for key, value in table.items())
    for key, value in settings.items():
        if key not in known:
            raise unknown_name("setting", key, known)
        if isinstance(value, dict) and key != "quotas":  # whose names are the user's own
            settings[key] = _unique((_normalize(inner), item) for inner, item in value.items())
    return settings
