"""A Redis client whose scripts run at a time that the test sets."""

import redis

from letup.store import Store


class ClockedClient(redis.Redis):
    """Sends `now` with each script, in place of the server's clock, and records the calls."""

    def __init__(self, server, now):
        super().__init__("127.0.0.1", server.port)
        self.now, self.calls = now, []

    def register_script(self, script):
        assert "redis.call('TIME')" in script
        return super().register_script(script.replace("redis.call('TIME')", "{ ARGV[3], 0 }"))

    def evalsha(self, *arguments):
        self.calls.append(arguments)
        return super().evalsha(*arguments, repr(self.now))

    def member(self, name, policy, lease=10**6, **callbacks):
        """A limiter that counts as a process of its own. Its lease needs no renewal in a test."""
        return Store(self, lease, "raise").polling_limiter(name, policy, **callbacks)
