"""Runs many requests at once with libcurl. It follows no redirect."""

import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import cached_property, partial
from math import ceil, inf
from pathlib import Path
from typing import Generic, Protocol, TypeVar

import pycurl

from letup.batch import errors
from letup.batch.ca_bundle import ca_bundle
from letup.batch.errors import TransferError
from letup.batch.options import BatchOptions
from letup.batch.scheduling.job import AnyJob, BatchJob
from letup.core.limits.network import Network
from letup.version import VERSION

_CHECK_TIMEOUT = 3
_DNS_CACHE_SECONDS = 60
_RESERVED_DESCRIPTORS, _DESCRIPTORS_EACH = 16, 3
_SPARE_DESCRIPTORS = 256  # for the rest of the program, if the limit can be raised
_MIN_SLEEP = 0.001
_MAX_TIMEOUT = 2_000_000  # seconds; libcurl takes milliseconds in 32 bits


class BatchTransfer(Protocol):
    """One request and its response.

    Attributes:
        lines: The header lines that have arrived.
        status: 0 until `read_headers` has found a final response in them.
        received: The bytes of the body that have arrived.
    """

    lines: list[bytes]
    status: int
    received: int

    @property
    def job(self) -> BatchJob: ...

    @property
    def share(self) -> float:
        """How much of the row's work has arrived, from 0 to 1."""

    def write(self, piece: bytes) -> int | None: ...

    def read_headers(self) -> None: ...


AnyTransfer = TypeVar("AnyTransfer", bound=BatchTransfer)


class CurlPool(Generic[AnyTransfer]):
    """A libcurl multi handle, and its reusable easy handles."""

    def __init__(self, options: BatchOptions, network: Network) -> None:
        self._options, self._network = options, network
        self.connections = options.connections
        self._multi = pycurl.CurlMulti()
        self._multi.setopt(pycurl.M_MAXCONNECTS, self.connections)
        self._spare: list[pycurl.Curl] = []
        self._check: pycurl.Curl | None = None
        self._resources = ExitStack()
        self._secure: dict[pycurl.Curl, bool] = {}
        self.active: dict[pycurl.Curl, AnyTransfer] = {}

    def start(self, job: AnyJob, prepare: Callable[[pycurl.Curl, AnyJob], AnyTransfer]) -> None:
        """Adds a job's request, which `prepare` sets on a handle. `advance` sends it."""
        curl = self._spare.pop() if self._spare else self._new_handle()
        if self._secure.get(curl) is not (secure := job.origin.name[4] == "s"):
            self._secure[curl] = secure
            self._set_tls(curl, secure)
        transfer = prepare(curl, job)
        curl.setopt(pycurl.HEADERFUNCTION, transfer.lines.append)
        curl.setopt(pycurl.WRITEFUNCTION, transfer.write)
        if job.origin.spending is not None:
            job.sends = 0
            curl.setopt(pycurl.PREREQFUNCTION, partial(_before_send, job))
        # libcurl walks its whole DNS cache after each request, so dead hosts must not fill it.
        reached = job.origin.patience.reached
        curl.setopt(pycurl.DNS_CACHE_TIMEOUT, _DNS_CACHE_SECONDS if reached else 0)
        limit = job.call.expires - job.call.started
        if limit < inf:
            curl.setopt(pycurl.TIMEOUT_MS, ceil(min(limit, _MAX_TIMEOUT) * 1000) + 1)
        self.active[curl] = transfer
        self._multi.add_handle(curl)

    def advance(self) -> Iterator[tuple[AnyTransfer, TransferError | None]]:
        """Does the pending I/O, and yields each transfer that ended, with any network error.

        It also takes the responses that come meanwhile, so that more of them share one commit.
        """
        running = None
        while running != len(self.active):
            running = len(self.active)
            yield from self._perform()

    def _perform(self) -> Iterator[tuple[AnyTransfer, TransferError | None]]:
        self._multi.perform()
        _, done, broken = self._multi.info_read()
        for curl in done:
            if curl is self._check:
                self._end_check(curl, connected=True)
            else:
                yield self.stop(curl), None
        for curl, code, message in broken:
            if curl is self._check:
                self._end_check(curl, connected=False)
            else:
                error = errors.of_error(code, message, curl)
                yield self.stop(curl), error

    @property
    def busy(self) -> bool:
        return bool(self.active) or self._check is not None

    def check_network(self, now: float) -> None:
        """If a test of the network is due, opens a connection on which nothing is sent."""
        if self._check is None and (origin := self._network.start_check(now)):
            curl = self._check = self._new_handle()
            self._set_tls(curl, origin.startswith("https:"))
            curl.setopt(pycurl.URL, origin)
            curl.setopt(pycurl.CONNECT_ONLY, True)
            curl.setopt(pycurl.PIPEWAIT, False)
            curl.setopt(pycurl.DNS_CACHE_TIMEOUT, 0)
            curl.setopt(pycurl.TIMEOUT, _CHECK_TIMEOUT)
            self._multi.add_handle(curl)

    def _end_check(self, curl: pycurl.Curl, *, connected: bool) -> None:
        self._multi.remove_handle(curl)
        curl.close()
        self._check = None
        if connected:
            self._network.record_up(time.perf_counter())
        else:
            self._network.record_failed_check()

    def wait(self, seconds: float) -> None:
        """Sleeps until a socket is ready, or for `seconds` at most."""
        if (own := self._multi.timeout()) >= 0:
            seconds = min(seconds, own / 1000)
        # With no socket to watch, as while a name is looked up, `select` returns at once.
        began = time.perf_counter()
        if self._multi.select(seconds) <= 0 and time.perf_counter() - began < seconds / 2:
            time.sleep(min(seconds, _MIN_SLEEP))

    def stop(self, curl: pycurl.Curl) -> AnyTransfer:
        self._multi.remove_handle(curl)
        self._spare.append(curl)
        transfer = self.active.pop(curl)
        # With no response code, any headers are from a proxy's reply to CONNECT.
        if not transfer.status and curl.getinfo(pycurl.RESPONSE_CODE):
            transfer.read_headers()
        return transfer

    def close(self) -> None:
        if self._check is not None:
            self._end_check(self._check, connected=False)
        for curl in self._spare:
            curl.close()
        self._multi.close()
        self._resources.close()

    def _new_handle(self) -> pycurl.Curl:
        curl = pycurl.Curl()
        curl.setopt(pycurl.PROTOCOLS, pycurl.PROTO_HTTP | pycurl.PROTO_HTTPS)
        curl.setopt(pycurl.NOSIGNAL, True)
        curl.setopt(pycurl.USERAGENT, f"letup/{VERSION}")
        if self._options.ignore_proxies:
            curl.setopt(pycurl.PROXY, "")
        return curl

    def _set_tls(self, curl: pycurl.Curl, secure: bool) -> None:
        # Waiting to see whether a connection speaks HTTP/2 spares a handshake for each request.
        curl.setopt(pycurl.PIPEWAIT, secure)
        if secure:
            self._set_ca_bundle(curl)

    @cached_property
    def _ca_bundle(self) -> str:
        return self._resources.enter_context(ca_bundle(self._options.cacert))

    def _set_ca_bundle(self, curl: pycurl.Curl) -> None:
        places = (pycurl.CAINFO, pycurl.CAPATH)
        used, unused = reversed(places) if Path(self._ca_bundle).is_dir() else places
        curl.setopt(used, os.fsencode(self._ca_bundle))
        if sys.platform == "win32":
            # Schannel has no CAPATH. Like a browser, it must pass if it cannot check revocation.
            curl.setopt(pycurl.SSL_OPTIONS, pycurl.SSLOPT_REVOKE_BEST_EFFORT)
        else:
            curl.unsetopt(unused)


def _before_send(job: BatchJob, *_addresses: object) -> int:
    """Lets libcurl send only what was paid for. On a cut connection it repeats even a POST."""
    return pycurl.PREREQFUNC_OK if job.try_send(time.perf_counter()) else pycurl.PREREQFUNC_ABORT


def max_connections(connections: int) -> int:
    """The most of `connections` that the file descriptor limit allows, after trying to raise it.

    Each needs a socket and a file, or up to three descriptors while it connects.
    """
    try:
        import resource
    except ImportError:
        return connections
    allowed, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    needed = _DESCRIPTORS_EACH * connections + _SPARE_DESCRIPTORS
    if allowed == resource.RLIM_INFINITY or allowed >= needed:
        return connections
    try:
        raised = needed if hard_limit == resource.RLIM_INFINITY else min(needed, hard_limit)
        resource.setrlimit(resource.RLIMIT_NOFILE, (raised, hard_limit))
    except (ValueError, OSError):
        raised = allowed
    return min(max((raised - _RESERVED_DESCRIPTORS) // _DESCRIPTORS_EACH, 1), connections)
