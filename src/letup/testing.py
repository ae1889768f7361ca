"""Virtual time, so that a test of retries and limits takes no time and always ends the same way."""

from contextlib import ContextDecorator

from letup.runtime.backends import clocks
from letup.runtime.virtual_clock import VirtualClock

__all__ = ["VirtualClock", "virtual_time"]


class _VirtualTime(ContextDecorator):
    """Not a `contextmanager`, which fails on a frozen exception by setting its traceback."""

    def __init__(self, seed: int) -> None:
        self._seed = seed
        self._outside: list[clocks.Clock] = []

    def __enter__(self) -> VirtualClock:
        self._outside.append(clocks.current)
        clock = clocks.current = VirtualClock(self._seed)
        return clock

    def __exit__(self, *_: object) -> None:
        clocks.current.retired = True
        clocks.current = self._outside.pop()


def virtual_time(seed: int = 0) -> _VirtualTime:
    """Makes letup's waits instant and its jitter repeatable, in every thread, inside a block.

    Each guard has fresh local state there, and no store. Real I/O still takes real time.

    Args:
        seed: The seed of the jitter.

    Returns:
        A context manager that gives the `VirtualClock`. It also decorates a plain function.

    Example:
        >>> limiter = RateLimiter("1/min")
        >>> with virtual_time() as clock:
        ...     limiter.wait()
        ...     limiter.wait()
        >>> clock.now
        60.65
    """
    return _VirtualTime(seed)
