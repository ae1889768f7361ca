"""The kind of store that is a Redis or Valkey server. The limits run there, from lua/."""

from letup.errors import InputError

OLDEST_REDIS_PY = 8
"""The major version that the `redis` extra requires."""


class _MissingClient(InputError, ImportError):
    """A command prints it as one line, and a program can catch it as an `ImportError`."""


try:
    import redis
except ImportError as error:
    raise _MissingClient("a store needs redis-py: pip install 'letup[redis]'") from error

if int(redis.__version__.partition(".")[0]) < OLDEST_REDIS_PY:
    raise _MissingClient(
        f"redis-py {redis.__version__} is too old for a store: pip install -U redis"
    )
