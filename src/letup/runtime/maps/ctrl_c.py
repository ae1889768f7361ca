"""Tells Ctrl-C from other cancellations, since `asyncio.run` turns it into one."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType


class _Handler:
    """Counts each SIGINT, and passes it on to the handler that was there before."""

    def __init__(self, previous: Callable[[int, FrameType | None], object]) -> None:
        self.previous = previous
        self.signals = self.watchers = 0

    def __call__(self, number: int, frame: FrameType | None) -> None:
        self.signals += 1
        self.previous(number, frame)


@contextmanager
def watching_ctrl_c() -> Iterator[Callable[[], int]]:
    """Gives a function that says how often Ctrl-C was pressed during the block."""
    current = signal.getsignal(signal.SIGINT)
    if not callable(current) or threading.current_thread() is not threading.main_thread():
        yield lambda: 0
        return
    handler = current if isinstance(current, _Handler) else _Handler(current)
    before = handler.signals
    handler.watchers += 1
    signal.signal(signal.SIGINT, handler)
    try:
        yield lambda: handler.signals - before
    finally:
        handler.watchers -= 1
        is_installed = signal.getsignal(signal.SIGINT) is handler
        if is_installed and not handler.watchers:
            signal.signal(signal.SIGINT, handler.previous)
