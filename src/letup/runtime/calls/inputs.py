"""Finds out whether a retry will send the same idempotency key.

A retry calls the function again, so a key that the function or an SDK draws at random is new each
time, and protects nothing. A key is known to stay the same if each long run of digits and letters
in it is among the call's inputs. So `order-17` stays, and a UUID stays if the caller passed it in.
"""

import re
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import fields, is_dataclass
from functools import partial
from itertools import islice
from types import CodeType, FunctionType, MethodType, ModuleType

_LONG_RUN = re.compile(r"[0-9A-Za-z]{8,}")
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+")
_DEPTH = 6
_MOST_VALUES = 5000


def is_same_on_retry(key: str, inputs: Iterable[object]) -> bool:
    """Whether `key` follows from `inputs`: a function, its arguments, or a block's variables."""
    missing = {run for run in _LONG_RUN.findall(key) if not _WORD.fullmatch(run)}
    texts = _texts(inputs)
    while missing and (text := next(texts, None)) is not None:
        missing = {run for run in missing if run not in text}
    return not missing


def _texts(inputs: Iterable[object]) -> Iterator[str]:
    """The strings, numbers and UUIDs in the inputs, nearest first."""
    todo, room = deque((value, 0) for value in inputs), _MOST_VALUES
    while todo:
        value, depth = todo.popleft()
        with suppress(Exception):  # any object may come here, and a dict may change meanwhile
            if isinstance(value, str | int) or type(value).__name__ == "UUID":
                yield str(value)
                yield getattr(value, "hex", "")
            elif depth < _DEPTH:
                parts = [(part, depth + 1) for part in islice(_parts(value), room)]
                todo += parts
                room -= len(parts)


def _parts(value: object) -> Iterator[object]:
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
