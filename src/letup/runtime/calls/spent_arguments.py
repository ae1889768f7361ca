"""Finds the files and iterators that a retry would get only the rest of.

Where they stood before the first attempt is not known, as looking would slow every call that
succeeds. So a file that is not at its start counts as read, and so does an iterator.
"""

import dis
import inspect
import io
import itertools
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from functools import partial
from types import CodeType
from typing import Any

_MOST_VALUES = 2000
"""Enough for the files of a form, without walking a large batch of data."""
_NOT_READING = {"write", "writelines", "flush", "name", "tell", "getvalue"}
_ENDLESS = (itertools.count, itertools.cycle, itertools.repeat)
_SENDING = ("execute", "write", "send", "send_str", "commit")
"""An iterator with one of these methods is a connection, as a database cursor or a WebSocket is."""


def find_spent(fn: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> set[tuple[int, int]]:
    """The id and position of each one among the arguments, and of each such file in a closure."""
    while isinstance(fn, partial):
        fn, args, kwargs = fn.func, (*fn.args, *args), {**fn.keywords, **kwargs}
    code, arguments, closure = None, {"": (args, kwargs)}, {}
    with suppress(Exception):  # it is no Python function, or has another signature
        arguments = inspect.signature(fn).bind(*args, **kwargs).arguments
        fn = inspect.unwrap(fn)
        code = fn.__code__
        for name, cell in zip(code.co_freevars, fn.__closure__ or (), strict=True):
            closure[name] = cell.cell_contents
    return {
        (id(value), position)
        for name, variable in (closure | arguments).items()
        for value in _contents(variable)
        if (name in arguments or _is_file(value))
        and (position := _position(value))
        and _may_read_on(code, name)
    }


def _contents(variable: object) -> list[object]:
    """The value and what its dicts, lists and tuples hold, nearest first."""
    found = [variable]
    for value in found:
        if isinstance(value, dict | list | tuple):
            with suppress(RuntimeError):  # another thread has changed the dict
                items = value.values() if isinstance(value, dict) else value
                found += itertools.islice(items, _MOST_VALUES - len(found))
    return found


def _is_file(value: object) -> bool:
    kind = type(value)  # a proxy object has every attribute
    is_like_one = hasattr(kind, "read") and hasattr(kind, "tell")
    return isinstance(value, io.IOBase) or kind.__module__ == "tempfile" or is_like_one


def _position(value: Any) -> int:
    """How far a value has been read: 0 if it has not or is no input, and -1 if that is unknown."""
    if inspect.isgenerator(value):
        return 0 if inspect.getgeneratorstate(value) == inspect.GEN_CREATED else -1
    if _is_file(value):
        with suppress(Exception):  # it is closed, which the retry will find, or is no file
            return _file_position(value)
    elif isinstance(value, Iterator | AsyncIterator) and not isinstance(value, _ENDLESS):
        return 0 if any(hasattr(value, name) for name in _SENDING) else -1
    return 0


def _file_position(file: Any) -> int:
    mode, is_standard = str(getattr(file, "mode", "")), isinstance(file, io.IOBase)
    if mode in ("w", "wb") or mode.startswith("a") or (is_standard and not file.readable()):
        return 0
    if is_standard and not file.seekable():
        return 0 if file.writable() else -1  # a connection, or a pipe
    try:
        return -1 if inspect.iscoroutinefunction(file.tell) else int(file.tell())
    except OSError:  # as for a text file that is being iterated over
        return -1


def _may_read_on(code: CodeType | None, name: str) -> bool:
    """False if the function itself seeks in this variable, or does not read it or pass it on."""
    if code is None or name not in (*code.co_varnames, *code.co_freevars):
        return True
    uses = set()  # the attributes that it takes, with `None` for any other use
    for step, after in itertools.pairwise(dis.get_instructions(code)):
        if step.opcode in dis.haslocal or step.opcode in dis.hasfree:
            *others, last = step.argval if isinstance(step.argval, tuple) else [step.argval]
            if last == name:
                uses.add(after.argval if after.opname in ("LOAD_ATTR", "LOAD_METHOD") else None)
            if name in others:  # from Python 3.13, one instruction can load two variables
                uses.add(None)
    return "seek" not in uses and not uses <= _NOT_READING
