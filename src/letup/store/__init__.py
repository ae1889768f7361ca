"""Limits that a fleet of processes shares through Redis or Valkey.

    RedisLimiter (threads and tasks) --+             +--> Connection --> the server, running lua/
                                       +-> Session --+
    PollingRedisLimiter (downloader) --+             +--> LocalFallback, while the server is down

A `Session` is one process's membership of one guard. It makes one round trip at a time, on the
process's one I/O thread, and each round trip carries all that is pending.

Users reach this package through `store=`. Only the format of the keys is public.
"""

from letup.errors import InputError


class _MissingClient(InputError, ImportError):
    """A command prints it as one line, and a program can catch it as an `ImportError`."""


try:
    import redis
except ImportError as error:
    raise _MissingClient("a store needs redis-py: pip install 'letup[redis]'") from error

if [int(number) for number in redis.__version__.split(".")[:2]] < [5, 2]:
    raise _MissingClient(
        f"redis-py {redis.__version__} is too old for a store: pip install -U redis"
    )

from letup.store.store import Store  # noqa: E402

__all__ = ["Store"]
