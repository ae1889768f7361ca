"""Finds an argument that an attempt has read, and that a retry would get only the rest of."""

import io
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from inspect import GEN_CLOSED, GEN_SUSPENDED, getgeneratorstate, isgenerator
from itertools import islice
from typing import Any

# Enough for `files=[("field", ("name", file))]`, without walking a large batch of data.
_DEPTH, _WIDTH = 4, 16


def find_spent(fn: object, args: tuple[Any, ...], kwargs: dict[str, Any]) -> str | None:
    """Names the first such argument, as in `the file in argument Body`."""
    if isinstance(fn, partial):
        args, kwargs = (*fn.args, *args), {**fn.keywords, **kwargs}
    for name, argument in [*enumerate(args, 1), *kwargs.items()]:
        for value in _contents(argument, _DEPTH):
            if _is_read_file(value):
                return f"the file in argument {name}"
            if isgenerator(value) and getgeneratorstate(value) in (GEN_SUSPENDED, GEN_CLOSED):
                return f"the generator in argument {name}"
    return None


def _contents(value: object, depth: int) -> Iterator[object]:
    yield value
    if depth and isinstance(value, dict | list | tuple):
        for item in islice(value.values() if isinstance(value, dict) else value, _WIDTH):
            yield from _contents(item, depth - 1)


def _is_read_file(value: Any) -> bool:
    """Whether `value` is a file that has been read, if only in part."""
    if isinstance(value, io.IOBase) or type(value).__module__ == "tempfile":
        with suppress(OSError, ValueError, AttributeError):  # closed, a pipe, or no file
            return bool(value.readable() and value.tell())
    return False
