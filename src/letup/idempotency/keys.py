"""Decides which copy of a request runs the handler, and saves its response for the others.

    absent --claim--> running --finish--> finished --expiry--> absent
                       |   ^
        its lease ends |   | renewed by its worker, or taken over with `rerun_after_crash`
                       v   |
                      unknown --expiry--> absent

Every change is a conditional write that names the record it replaces. A takeover writes a record
with a new owner, so each later write of the former owner fails. That is the fencing.
"""

import logging
import secrets
import threading
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from time import monotonic, sleep

from letup.errors import StoreError
from letup.idempotency import responses
from letup.idempotency.record import KeyRecord
from letup.idempotency.request import RequestIdentity
from letup.idempotency.responses import WholeResponse
from letup.idempotency.stores.base import KeyStore, Stored

log = logging.getLogger("letup.idempotency")

_LONGEST_PAUSE = 0.25
"""The most seconds between two tries to save a response while the store is down."""

_MAX_IN_DOUBT = 1000
"""How many failed claims are kept to withdraw. Only the first of an outage reach the store."""


@dataclass(eq=False)
class Lease:
    """One worker's right to run the handler for a key.

    Attributes:
        request: The request that it runs.
        record: The record that it wrote to claim the key.
        renewed: When that record was last written, by the monotonic clock.
        result: The record that is to replace it and the seconds to keep that, once it is known.
        lock: Held for each write, so that a renewal cannot follow the result.
    """

    request: RequestIdentity
    record: KeyRecord
    renewed: float = field(default_factory=monotonic)
    result: tuple[KeyRecord, float] | None = None
    lock: "threading.RLock" = field(default_factory=threading.RLock)


class Keys:
    """One process's use of a store. Any thread may call the methods, and all but `hold` block.

    Args:
        lease: The seconds for which a worker that stops renewing keeps a key.
        expiry: The seconds for which a response is kept.
        rerun: Whether a repeat runs the handler once the lease of the first request has ended.
    """

    def __init__(self, store: KeyStore, lease: float, expiry: float, rerun: bool) -> None:
        self._store, self._lease, self._expiry, self._rerun = store, lease, expiry, rerun
        self._held: set[Lease] = set()
        self._in_doubt: deque[Lease] = deque()
        self._lock = threading.Lock()
        self._has_thread = False
        self._last_error = ""

    def claim(self, request: RequestIdentity) -> Lease | WholeResponse:
        """Returns a lease if the handler is to run, or else the response to send."""
        owner = secrets.token_hex(8)
        record = KeyRecord(list(request.sender), request.fingerprint, owner, 1, self._expiry)
        seconds, replacing = self._lease + self._expiry, None
        try:
            while found := self._put(request.key, record, seconds, replacing):
                first = KeyRecord.decode(found.value)
                if answer := _answer(first, request):
                    return answer
                if found.seconds > first.expiry:
                    return responses.IN_PROGRESS
                if not self._rerun:
                    log.error("the outcome of a request is unknown: its worker stopped")
                    return responses.OUTCOME_UNKNOWN
                record, replacing = record._replace(attempt=first.attempt + 1), found.value
        except StoreError as error:
            self._report(error)
            self._withdraw(Lease(request, record))
            return responses.STORE_UNAVAILABLE
        if replacing:
            log.warning("running a request again, since its first worker stopped before it ended")
        return Lease(request, record)

    def hold(self, lease: Lease) -> None:
        """Renews the lease in the background until `finish` or `release`, one of which must follow.

        A thread does that, so that a handler which blocks its event loop keeps its key.
        """
        with self._lock:
            self._start_thread()
            self._held.add(lease)

    def finish(self, lease: Lease, response: WholeResponse) -> WholeResponse | None:
        """Saves the response. If the store is down, that is tried again in the background.

        Returns:
            None, or the response to send instead if another worker has taken the key over.
        """
        found = self._end(lease, lease.record._replace(response=response), self._expiry)
        with suppress(StoreError):
            if found:
                return (
                    _answer(KeyRecord.decode(found.value), lease.request) or responses.IN_PROGRESS
                )
        return None

    def release(self, lease: Lease) -> None:
        """Frees the key of a request that had no effect, so that a repeat runs at once."""
        self._end(lease, lease.record, _seconds_after_release(lease.record))

    def _withdraw(self, lease: Lease) -> None:
        """Releases a claim that timed out, which the store may still carry out when it recovers."""
        with self._lock:
            if len(self._in_doubt) < _MAX_IN_DOUBT:
                self._in_doubt.append(lease)
            self._start_thread()

    def _end(self, lease: Lease, record: KeyRecord, seconds: float) -> Stored | None:
        """Replaces the lease's record, and returns the record that prevented that, if any."""
        with lease.lock:
            lease.result = record, seconds
            try:
                found = self._put(lease.request.key, record, seconds, lease.record.encode())
            except StoreError:
                return None  # the lease stays in `_held`, so this is tried again
            with self._lock:
                self._held.discard(lease)
        if found and record.response:
            log.error("a request outlived its lease, and another worker ran it again")
        return found

    def _renew(self, lease: Lease) -> None:
        with lease.lock, suppress(StoreError):
            if lease in self._held and (now := monotonic()) > lease.renewed + self._lease / 3:
                seconds = self._lease + self._expiry
                self._put(lease.request.key, lease.record, seconds, lease.record.encode())
                lease.renewed = now

    def _put(self, key: str, record: KeyRecord, seconds: float, old: str | None) -> Stored | None:
        value = record.encode()
        try:
            found = self._store.put(key, value, seconds, old)
        except StoreError as error:
            self._report(error)
            raise
        self._last_error = ""
        # A write is sent again if its reply is lost, and then it finds its own value.
        return None if found is None or found.value == value else found

    def _report(self, error: StoreError) -> None:
        if self._last_error != str(error):
            self._last_error = str(error)
            log.error("requests with an Idempotency-Key get a 503: %s", error)

    def _start_thread(self) -> None:
        if not self._has_thread:
            threading.Thread(target=self._work, name="letup-leases", daemon=True).start()
            self._has_thread = True

    def _work(self) -> None:
        """Renews leases and repeats failed writes, until there are none."""
        while True:
            sleep(min(self._lease / 6, _LONGEST_PAUSE))
            with self._lock:
                if not (leases := list(self._held)) and not self._in_doubt:
                    self._has_thread = False
                    return
            for lease in leases:
                self._renew(lease)
                with lease.lock:
                    if lease.result and lease in self._held:
                        self._end(lease, *lease.result)
            with suppress(StoreError):
                while self._in_doubt:
                    key, record = self._in_doubt[0].request.key, self._in_doubt[0].record
                    self._put(key, record, _seconds_after_release(record), record.encode())
                    self._in_doubt.popleft()


def _seconds_after_release(record: KeyRecord) -> float:
    """How long a released record lives. It stays if an earlier attempt may have had an effect."""
    return record.expiry if record.attempt > 1 else 0


def _answer(first: KeyRecord, repeat: RequestIdentity) -> WholeResponse | None:
    """The refusal or the replay for a repeat, or None if the first request has no response yet.

    The sender comes first, so that a stranger cannot test guesses at the first request.
    """
    if difference := repeat.difference(first.sender):
        log.warning("a request with a known Idempotency-Key gets a 422: %s", difference)
        return responses.OTHER_SENDER
    if first.fingerprint != repeat.fingerprint:
        return responses.OTHER_REQUEST
    return first.response.replayed() if first.response else None
