"""Runs an action in place of the usual end of the process, when the user asks it to stop."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

CTRL_C = ("SIGINT",)
EVERY_STOP = ("SIGINT", "SIGTERM", "SIGHUP")
"""Also a stop by Docker or systemd, and the closing of the terminal."""


def raise_interrupt() -> None:
    raise KeyboardInterrupt


@contextmanager
def on_signals(names: tuple[str, ...], action: Callable[[], None]) -> Iterator[None]:
    """Calls `action` on each of these signals. Only the main thread gets any."""
    with ExitStack() as stack:
        for name in names if threading.current_thread() is threading.main_thread() else ():
            number = getattr(signal, name, None)
            if number and signal.getsignal(number) not in (signal.SIG_IGN, None):
                stack.callback(signal.signal, number, signal.signal(number, lambda *_: action()))
        yield
