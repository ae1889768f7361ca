"""Sends a caller's request to the upstream through its credential's guard."""

import asyncio
import ssl
from contextlib import suppress
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import Any
from urllib.request import getproxies, proxy_bypass

import aiohttp
from aiohttp import web
from yarl import URL

from letup.batch.ca_bundle import ca_bundle
from letup.core.retry.state import StopReason
from letup.core.verdict import FailureVerdict, Throttled, Verdict
from letup.errors import CircuitOpen, DeadlineExceeded, InputError, StoreError
from letup.http.adapters.aiohttp_call import AiohttpCall
from letup.http.adapters.error_body import READ_TIMEOUT
from letup.http.clients.faults import Fault, fault_of
from letup.proxy.bodies import Body
from letup.proxy.headers import hop_by_hop
from letup.proxy.log import ProxyLog
from letup.proxy.options import ProxyOptions
from letup.proxy.problems import ProxyProblem, upstream_down
from letup.proxy.status import ProxyCounters
from letup.proxy.waiting import WaitingRequest
from letup.runtime.classify import OutcomeClassifier

LONGEST_HEADER = 64 * 1024

_CONNECT_TIMEOUT = 20.0
_KEPT_OPEN = 4.0
"""Many servers close an idle connection at 5 s. A POST that met that would be in doubt."""
_ADDED_BY_AIOHTTP = ("Accept", "Accept-Encoding", "Content-Type", "User-Agent")


class Upstream:
    """The connections to the upstream. Raises `InputError` if the certificates cannot be read."""

    def __init__(self, options: ProxyOptions, counters: ProxyCounters, log: ProxyLog) -> None:
        self.options, self.counters, self.log = options, counters, log
        self._url = url = URL(options.upstream)
        verify = url.scheme != "https" or _tls_context(options.cacert)
        # Not `trust_env`, which would also add the logins in ~/.netrc.
        proxy = None if proxy_bypass(url.raw_authority) else getproxies().get(url.scheme)
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, ssl=verify, keepalive_timeout=_KEPT_OPEN),
            proxy=proxy and (proxy if "://" in proxy else f"http://{proxy}"),
            timeout=aiohttp.ClientTimeout(total=None, sock_connect=_CONNECT_TIMEOUT),
            cookie_jar=aiohttp.DummyCookieJar(),
            auto_decompress=False,
            skip_auto_headers=_ADDED_BY_AIOHTTP,
            max_line_size=LONGEST_HEADER,
            max_field_size=LONGEST_HEADER,
        )

    async def send(
        self, incoming: web.BaseRequest, body: Body, waiter: WaitingRequest
    ) -> "ProxiedCall":
        """Returns the call, once its `answer` is to go to the caller.

        Raises:
            ProxyProblem: There is no such answer.
            TimeoutError: The limit leaves no start within the longest wait.
        """
        # The query goes in with the path, so that not a byte of either is rewritten.
        origin, target = self._url, incoming.raw_path
        url = URL.build(
            scheme=origin.scheme, authority=origin.raw_authority, path=target, encoded=True
        )
        calls: list[ProxiedCall] = []
        guarded = partial(self._guarded, incoming, waiter, calls)
        await self._session.request(
            incoming.method, url, data=body, allow_redirects=False, middlewares=(guarded,)
        )
        return calls[0]

    async def close(self) -> None:
        await self._session.close()

    async def _guarded(
        self,
        incoming: web.BaseRequest,
        waiter: WaitingRequest,
        calls: list["ProxiedCall"],
        request: aiohttp.ClientRequest,
        handler: aiohttp.ClientHandlerType,
    ) -> aiohttp.ClientResponse:
        """A middleware. It raises none of aiohttp's errors, which aiohttp would itself retry."""
        _copy_headers(incoming, request)
        calls.append(call := ProxiedCall(self, incoming, waiter, request, handler))
        try:
            answer: aiohttp.ClientResponse = await call.perform()
        except CircuitOpen as error:
            raise upstream_down(error.retry_after) from None
        except StoreError:
            detail = "The store of the limits cannot be reached."
            raise ProxyProblem(503, "store_unavailable", detail, retry_after=1) from None
        except (aiohttp.ClientError, OSError) as error:
            if isinstance(error, DeadlineExceeded) and not call.attempts:
                raise TimeoutError from None
            raise _problem_of(error, call) from None
        call.answer = answer
        if call.needs_own_429():
            answer.close()
            raise TimeoutError
        return answer


class ProxiedCall(AiohttpCall):
    """A caller's request on its way through the guard.

    Attributes:
        answer: The response that the caller gets.
        start: What has been read of its body.
        started: When the latest attempt began.
    """

    answer: aiohttp.ClientResponse
    start, started = b"", 0.0
    _throttled = _has_backed_off = _is_whole = False

    def __init__(
        self,
        upstream: Upstream,
        incoming: web.BaseRequest,
        waiter: WaitingRequest,
        request: aiohttp.ClientRequest,
        handler: aiohttp.ClientHandlerType,
    ) -> None:
        super().__init__(waiter.limit.adapter, request, handler)
        self._upstream, self._incoming, self._waiter = upstream, incoming, waiter
        self.start_by = waiter.start_by

    async def send(self) -> None:
        self._waiter.scope.reschedule(None)
        self._waiter.leave()
        await asyncio.sleep(0)  # as in `relay`
        transport = self._incoming.transport
        if transport is None or transport.is_closing():  # aiohttp is about to cancel this task
            await asyncio.Future()
        self._upstream.counters.attempts += 1
        self._upstream.counters.retries += self.attempts > 1
        self.start, self.started, self._has_backed_off = b"", perf_counter(), False
        await super().send()
        self.holds_slot = not self.response.content.is_eof()

    async def read_ahead(self, response: aiohttp.ClientResponse) -> None:
        """Reads an error or a small answer whole. Of a stream, it takes only the first piece."""
        if (buffered := self.buffer_for(response.status)) is None:
            return
        content, is_error = response.content, response.status >= 400
        is_stream = not is_error and response.content_length is None
        # A body that breaks before it has gone out is a failed attempt, unless the status is one.
        with suppress(TimeoutError, *[aiohttp.ClientError] * is_error):
            buffered.add(content.read_nowait())
            while not (content.at_eof() or (is_stream and buffered.data)) and buffered.wants_more():
                async with asyncio.timeout(READ_TIMEOUT):
                    buffered.add(await content.readany())
        self.start, buffered.complete = buffered.data, content.at_eof()
        self.attach(response, buffered)

    def classify(self, classifier: OutcomeClassifier, outcome: Any, raised: bool) -> Verdict:
        if raised or (status := outcome.status) not in self._upstream.options.throttle_status:
            verdict = super().classify(classifier, outcome, raised)
        else:
            outcome.status = 429
            verdict = super().classify(classifier, outcome, raised)
            outcome.status = status
        self._throttled, limit = isinstance(verdict, Throttled), self._waiter.limit
        limit.unanswered_since = (limit.unanswered_since or self.started) if raised else None
        if raised and isinstance(verdict, FailureVerdict) and verdict.repeat:
            self._upstream.log(f"an attempt failed: {_problem_of(outcome, self).detail}")
        return verdict

    def stop_reason(self) -> StopReason | None:
        return StopReason.DEADLINE if self._waiter.queue.stopping else None

    async def before_backoff(self) -> None:
        self._has_backed_off = True
        self._is_whole = self.response is not None and self.response.content.is_eof()
        self._waiter.wait()
        if self._waiter.queue.stopping:
            self._waiter.queue.stop()
        await super().before_backoff()

    def needs_own_429(self) -> bool:
        """Whether the wait is over, and the last response cannot give a true `Retry-After`."""
        if self._has_backed_off:
            return self._throttled or not self._is_whole
        out_of_time = self._throttled and self.stop is StopReason.DEADLINE
        return out_of_time and "Retry-After" not in self.answer.headers


def _copy_headers(incoming: web.BaseRequest, request: aiohttp.ClientRequest) -> None:
    """Adds the caller's headers to `Host`. The proxy has itself answered `Expect`."""
    dropped = hop_by_hop("host, expect, content-length", *incoming.headers.getall("Connection", ()))
    kept = [
        (name.decode(), value.decode())
        for name, value in incoming.raw_headers
        if name.lower() not in dropped
    ]
    if not (incoming.body_exists or "Content-Length" in incoming.headers):
        request.headers.popall("Content-Length", None)
    elif not incoming.body_exists:
        request.headers["Content-Length"] = "0"
    request.headers.extend(kept)


def _problem_of(error: Exception, call: ProxiedCall) -> ProxyProblem:
    """Words a failure anew, since aiohttp's own message may quote the URL."""
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        reason = getattr(error.certificate_error, "verify_message", "it cannot be verified")
        detail = f"The upstream's certificate is not trusted: {reason.rstrip('.')}. See --cacert."
        return ProxyProblem(502, "bad_certificate", detail)
    if fault_of(error) is Fault.NOT_SENT or isinstance(error, aiohttp.ClientHttpProxyError):
        return ProxyProblem(
            502, "upstream_unreachable", "The proxy cannot connect to the upstream."
        )
    in_doubt = not call.sent.is_harmless()
    if isinstance(error, TimeoutError):
        detail = "The upstream did not answer in time."
        return ProxyProblem(504, "upstream_timeout", detail, in_doubt=in_doubt)
    detail = "The upstream's answer was cut short, or is not valid HTTP."
    return ProxyProblem(502, "upstream_failed", detail, in_doubt=in_doubt)


def _tls_context(cacert: Path | None) -> ssl.SSLContext:
    with ca_bundle(str(cacert) if cacert else None) as path:
        try:
            if Path(path).is_dir():
                return ssl.create_default_context(capath=path)
            return ssl.create_default_context(cafile=path)
        except OSError:
            raise InputError(f"cannot read the certificates in {path}") from None
