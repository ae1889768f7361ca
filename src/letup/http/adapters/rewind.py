"""Sends a request's body again: byte for byte, or not at all."""

import os
from collections.abc import Iterable
from inspect import iscoroutinefunction
from typing import Any, NamedTuple

_IN_MEMORY = (type(None), bytes, bytearray, memoryview, str, list, tuple)
_UNSUPPORTED = (AttributeError, OSError, ValueError)


class _File(NamedTuple):
    """A file of the body, with its position and its version before the first attempt."""

    file: Any
    start: int
    version: object


class RewindableBody:
    """A request body that can be sent again. Create it before the first attempt reads it."""

    def __init__(self, sources: Iterable[object]) -> None:
        found = [_as_file(source) for source in sources if not isinstance(source, _IN_MEMORY)]
        self._files = [file for file in found if file is not None]
        self._once = None in found

    @property
    def in_memory(self) -> bool:
        """Whether two attempts can send it at the same time."""
        return not (self._once or self._files)

    def can_rewind(self) -> bool:
        """Whether it can be sent again. An iterator, a pipe or a closed or changed file cannot."""
        return not self._once and all(_version(file) == was for file, _, was in self._files)

    def rewind(self) -> None:
        for file, start, _ in self._files:
            file.seek(start)


def position(source: Any) -> int | None:
    """A file's position, if it can seek back to it."""
    try:
        if iscoroutinefunction(source.tell) or not callable(source.seek):
            return None
        start = source.tell() if not hasattr(source, "seekable") or source.seekable() else None
    except _UNSUPPORTED:
        return None
    return start if isinstance(start, int) else None


def _as_file(source: object) -> _File | None:
    start = position(source)
    return None if start is None else _File(source, start, _version(source))


def _version(file: Any) -> object:
    if getattr(file, "closed", False):
        return "closed"
    try:
        # Asking a spooled file for its descriptor would move it to disk.
        status = os.fstat(getattr(file, "_file", file).fileno())
    except _UNSUPPORTED:
        return None
    return status.st_size, status.st_mtime_ns
