"""Members of a fleet on a real Redis or file, whose requests run at a time that the test sets."""

import sqlite3
from contextlib import closing
from math import inf
from pathlib import Path

import redis

from letup.core.limits.limit import FIRST, Rejected
from letup.store.file import clock
from letup.store.file.storage import FileStorage
from letup.store.redis.storage import RedisStorage
from letup.store.storage import Grant, Release, RetryCheck, StoreRequest
from tests.store.kinds import StoreFile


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

    def member(self, name, policy, lease=10**6):
        return Member(self, RedisStorage(self).join(name, policy), lease)

    def swap_estimator(self, text):
        """Replaces the saved estimator of the store's one guard, and returns the old text."""
        [key] = self.keys("*:estimator")
        return self.set(key, text, get=True).decode()


class ClockedFile:
    """As `ClockedClient`, for a file. It sets the machine's clocks, as the store reads them."""

    def __init__(self, store, now):
        self.now, self._path, self._storage = now, store.url, FileStorage(Path(store.url))
        store.patch.setattr(clock, "read", lambda: clock.Reading("boot", self.now, self.now))

    def member(self, name, policy, lease=10**6):
        return Member(self, self._storage.join(name, policy), lease)

    def swap_estimator(self, text):
        with closing(sqlite3.connect(self._path)) as db, db:
            [(old,)] = db.execute("SELECT estimator FROM guards")
            db.execute("UPDATE guards SET estimator = ?", [text])
        return old


def clocked(store, now):
    return (ClockedFile if isinstance(store, StoreFile) else ClockedClient)(store, now)


class Member:
    """A process with one caller that waits. It has no thread, and each method is one request.

    Attributes:
        waiting: The demand that has had no permit or rejection yet. Every request carries it.
        answer: What that demand last got: a `Grant`, `Rejected`, or the seconds to wait.
        last: The last reply.
    """

    def __init__(self, client, membership, lease):
        self._client, self.membership, self._lease = client, membership, lease
        self._held, self._reported, self._ask_at = [], [], -inf
        self.waiting = self.answer = self.last = None

    def ask(self, demand=FIRST):
        self.waiting = demand
        self.send()
        answer, self.answer = self.answer, None
        return answer

    def try_acquire(self, demand=FIRST):
        """As `ask`, but takes a permit that has come meanwhile, and sends nothing too early."""
        if isinstance(self.answer, Grant | Rejected):
            answer, self.answer = self.answer, None
            return answer
        early = self._ask_at - self._client.now
        return early if early > 0 else self.ask(demand)

    def release(self, grant, verdict, keep_slot=False):
        """Returns whether the attempt failed from overload."""
        self._held = [it for it in self._held if keep_slot or it is not grant]
        first = all(it is not grant for it in self._reported)
        self._reported += [grant] * keep_slot
        return any(self.send(releases=[Release(grant.token, verdict)] * first).overloads)

    def allow_retry(self, wait, free=False):
        return self.send(retries=[RetryCheck(wait, free)]).stops[0]

    def stop_waiting(self):
        self.waiting = None
        self.send()

    def send(self, **fields):
        demands = [self.waiting] if self.waiting else []
        request = StoreRequest(len(self._held), self._lease, demands=demands, **fields)
        self.last = reply = self.membership.exchange(request)
        self._ask_at = -inf if reply.wait is None or reply.parked else self._client.now + reply.wait
        if reply.grants:
            self._held += reply.grants * self.waiting.needs_slot
            self.answer, self.waiting = reply.grants[0], None
        elif reply.rejected is not None:
            self.answer, self.waiting = Rejected(reply.rejected, outage=reply.outage), None
        elif demands:
            self.answer = float(reply.wait)
        return reply
