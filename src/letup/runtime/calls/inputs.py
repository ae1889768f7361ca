"""Finds out whether a retry will send the same idempotency key.

A retry calls the function again, so a key that the function or an SDK draws at random is new each
time, and protects nothing. A key is known to stay the same if each of its parts, words apart, is
among the call's inputs. So `order-17` stays if 17 is an argument, and so does a UUID.
"""

import re
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import fields, is_dataclass
from datetime import date
from functools import partial
from itertools import islice
from numbers import Number
from types import CodeType, FunctionType, MethodType, ModuleType

_PART = re.compile(r"[0-9A-Za-z]+")
_WORD = re.compile(r"(?![a-f]+$|[A-F]+$)([A-Z]?[a-z]+|[A-Z]+)")  # hexadecimal is no word
_NUMBER = re.compile(r"(?![a-f]{3})(?:[A-Z]?[a-z]*|[A-Z]+)0*([0-9]+)")  # `0017`, or `order17`
_SHORT = 8
_BY_CHANCE = 5
"""A part shorter than this turns up inside other text by chance, so it must stand alone there."""
_DEPTH = 6
_MOST_VALUES = 5000


def is_same_on_retry(key: str, inputs: Iterable[object]) -> bool:
    """Whether `key` follows from `inputs`: a function, its arguments, or a block's variables."""
    inputs = tuple(inputs)
    parts = {part for part in _PART.findall(key) if not _WORD.fullmatch(part)}
    missing = _not_in(_texts(inputs), parts)
    # A short part may come from a list, a data frame's row or anything else that shows it.
    return all(len(part) < _SHORT for part in missing) and not _not_in(_shown(inputs, key), missing)


def _not_in(texts: Iterator[str], parts: set[str]) -> set[str]:
    while parts and (text := next(texts, None)) is not None:
        parts = {part for part in parts if not _is_in(part, text)}
    return parts


def _is_in(part: str, text: str) -> bool:
    if (part := _bare(part)) not in text:
        return False
    return len(part) >= _BY_CHANCE or part in map(_bare, _PART.findall(text))


def _bare(part: str) -> str:
    return number[1] if (number := _NUMBER.fullmatch(part)) else part


def _shown(inputs: Iterable[object], key: str) -> Iterator[str]:
    """Each input as text, but for the key itself, which a list may have logged."""
    for value in inputs:
        with suppress(Exception):
            yield str(value).replace(key, " ")


def _texts(inputs: Iterable[object]) -> Iterator[str]:
    """The strings, numbers, dates and UUIDs in the inputs, nearest first."""
    todo, room = deque((value, 0) for value in inputs), _MOST_VALUES
    while todo:
        value, depth = todo.popleft()
        with suppress(Exception):  # any object may come here, and a dict may change meanwhile
            if isinstance(value, str | Number | date):
                yield str(value)
            elif type(value).__name__ == "UUID":
                yield from (str(value), str(value).replace("-", ""))
            elif depth < _DEPTH:
                members = [(it, depth + 1) for it in islice(_members(value), room)]
                todo += members
                room -= len(members)


def _members(value: object) -> Iterator[object]:
    """What a value holds. Lists and sets are left out, as they may log the key that was sent."""
    match value:
        case ModuleType() | type():
            return
        case Mapping():
            yield from value.values()
        case tuple():
            yield from value
        case partial():
            yield from (value.func, *value.args, *value.keywords.values())
        case MethodType():
            yield from (value.__self__, value.__func__)
        case FunctionType():
            yield from (value.__code__, value.__defaults__, value.__kwdefaults__)
            yield from map(value.__globals__.get, value.__code__.co_names)
            yield from (cell.cell_contents for cell in value.__closure__ or ())
        case CodeType():
            yield from value.co_consts
        case _ if is_dataclass(value):
            yield from (getattr(value, field.name) for field in fields(value))
        case _:
            yield from vars(value).values()
