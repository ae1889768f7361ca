"""The proxy's messages. None may quote a request: a key can be in any part of it."""

from collections.abc import Callable
from math import inf
from time import perf_counter

_GAP = 10.0  # seconds


class ProxyLog:
    """Passes messages to `write`, and drops those that it has written in the last 10 seconds."""

    def __init__(self, write: Callable[[str], object]) -> None:
        self._write = write
        self._written_at: dict[str, float] = {}

    def __call__(self, message: str) -> None:
        now = perf_counter()
        if now >= self._written_at.get(message, -inf) + _GAP:
            recent = {text: at for text, at in self._written_at.items() if now < at + _GAP}
            self._written_at = recent | {message: now}
            self._write(message)
