"""Keeps keys in Redis or Valkey, which any number of machines share."""

from functools import partial

from letup.errors import StoreError
from letup.idempotency.stores.base import Stored
from letup.store import Store
from letup.store.redis.storage import RedisStorage
from letup.store.storage import Unavailable

# The version is in the value, so that a later format still finds the keys of this one.
_PREFIX = "letup:idempotency:"

# The node that is to hold a new key is asked each time, since a restart or a failover may change
# its settings. A managed Redis often hides CONFIG, and seldom INFO. One that hides both is trusted.
_PUT = """
local function shows(section, pattern)
  local text = redis.pcall('INFO', section)
  return type(text) == 'string' and string.find(text, pattern)
end

local value, milliseconds, replacing, must_keep = ARGV[1], ARGV[2], ARGV[3], ARGV[4] == '1'
local found = redis.call('GET', KEYS[1])
if found and found ~= replacing then
  return {found, redis.call('PTTL', KEYS[1])}
elseif must_keep and replacing == '' then
  if shows('persistence', 'aof_enabled:0') then
    return 'appendonly'
  elseif shows('memory', '\\nmaxmemory:[1-9].*\\nmaxmemory_policy:%a+%-') then
    return 'eviction'
  end
end
if milliseconds == '0' then
  redis.call('DEL', KEYS[1])
else
  redis.call('SET', KEYS[1], value, 'PX', milliseconds)
end
"""
_RISKS = {
    "appendonly": "keeps no append-only file, so a crash would lose keys: set appendonly yes",
    "eviction": "evicts keys when it is full: set maxmemory-policy noeviction",
}


class RedisKeyStore:
    """A `KeyStore` on the connection that guards use. Unlike them, it has no local fallback."""

    def __init__(self, url: str, accept_key_loss: bool) -> None:
        self._must_keep = "0" if accept_key_loss else "1"
        self._store = Store(url)

    def put(self, key: str, value: str, seconds: float, replacing: str | None) -> Stored | None:
        connection = self._store.connection()
        assert isinstance(connection.storage, RedisStorage)
        # Rounded down, so that a record which is to live for its expiry has no lease left.
        arguments = (value, str(int(seconds * 1000)), replacing or "", self._must_keep)
        script = partial(connection.storage.client.run_script, _PUT, [_PREFIX + key], *arguments)
        try:
            found = connection.run(script)
        except Unavailable as error:
            raise StoreError(f"{self._store} {error}") from None
        if isinstance(found, str):
            raise StoreError(f"{self._store} {_RISKS[found]}, or give accept_key_loss=True")
        return Stored(found[0], found[1] / 1000) if found else None
