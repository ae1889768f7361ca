"""Keeps keys in Redis or Valkey, which any number of machines share."""

from letup.errors import StoreError
from letup.idempotency.stores.base import Stored
from letup.store import Store
from letup.store.connection.failures import Unavailable

# The version is in the value, so that a later format still finds the keys of this one.
_PREFIX = "letup:idempotency:"

_PUT = """
local value, milliseconds, replacing = ARGV[1], ARGV[2], ARGV[3]
local found = redis.call('GET', KEYS[1])
if found and found ~= replacing then
  return {found, redis.call('PTTL', KEYS[1])}
elseif milliseconds == '0' then
  redis.call('DEL', KEYS[1])
else
  redis.call('SET', KEYS[1], value, 'PX', milliseconds)
end
"""


class RedisKeyStore:
    """A `KeyStore` on the connection that guards use. Unlike them, it has no local fallback."""

    def __init__(self, url: str) -> None:
        self._store = Store(url)
        self._connection = self._store.connection()

    def put(self, key: str, value: str, seconds: float, replacing: str | None) -> Stored | None:
        self._connection = self._store.connection()  # a forked child gets one of its own
        # Rounded down, so that a record which is to live for its expiry has no lease left.
        arguments = (value, str(int(seconds * 1000)), replacing or "")
        script = self._connection.run_script(_PUT, [_PREFIX + key], arguments, probe=True)
        try:
            found = self._connection.io.run(script)
        except Unavailable as error:
            raise StoreError(f"{self._store} {error}") from None
        return Stored(found[0], found[1] / 1000) if found else None
