"""Takes one request from its caller to the upstream and back, and counts how it ends."""

import asyncio
from contextlib import nullcontext
from math import inf
from time import perf_counter

import aiohttp
from aiohttp import web

from letup import formatting
from letup.http.resending import DO_NOT_RETRY, SDK_RETRY_COUNT
from letup.proxy import status
from letup.proxy.bodies import Body, read_body
from letup.proxy.checks import check
from letup.proxy.credentials import credential_of
from letup.proxy.limits import CredentialLimit, CredentialLimits
from letup.proxy.problems import MARK, ProxyProblem, upstream_down
from letup.proxy.relay import RelayedAnswer, relay
from letup.proxy.upstream import ProxiedCall, Upstream
from letup.proxy.waiting import Dismissal, RequestQueue, WaitingRequest
from letup.runtime.scope import deadline


class ProxyHandler:
    """The handler of aiohttp's server. It is cancelled when its caller leaves.

    Attributes:
        if_cancelled: The outcome of a request that is cancelled.
    """

    if_cancelled = status.ABANDONED

    def __init__(self, upstream: Upstream, limits: CredentialLimits, queue: RequestQueue) -> None:
        self._upstream, self._limits, self._queue = upstream, limits, queue
        self._options, self._counters, self._log = upstream.options, upstream.counters, upstream.log

    async def __call__(self, request: web.BaseRequest) -> web.StreamResponse:
        options, counters = self._options, self._counters
        try:
            check(request, options.host_names)
        except ProxyProblem as problem:
            counters.requests += 1
            counters.outcomes[status.TURNED_AWAY] += 1
            return self.answer_with(problem, request)
        if request.raw_path.partition("?")[0] == status.PATH:
            figures = status.as_json(options, counters, self._limits.all())
            return web.json_response(figures, headers={MARK: "status"})
        counters.requests += 1
        outcome, body = status.ABANDONED, None
        try:
            body = await read_body(request, options.max_body)
            answer, outcome = await self._forward(request, body)
            return answer
        except ProxyProblem as problem:
            outcome = _outcome_of(problem)
            return self.answer_with(problem, request)
        except ConnectionError:
            return RelayedAnswer(keep_alive=False)
        except asyncio.CancelledError:
            outcome = self.if_cancelled
            raise
        except Exception:
            outcome = status.FAILED
            raise
        finally:
            counters.outcomes[outcome] += 1
            if not isinstance(body, bytes | None):
                body.close()

    def answer_with(self, problem: ProxyProblem, request: web.BaseRequest) -> web.Response:
        """Logs a problem, and returns its response."""
        self._log(f"answered {problem.status}: {problem.detail}")
        response = problem.response()
        if self._queue.stopping or request.method == "CONNECT" or not request.content.at_eof():
            response.force_close()
        return response

    async def _forward(self, request: web.BaseRequest, body: Body) -> tuple[RelayedAnswer, str]:
        limit = self._limits.get(credential_of(request, self._options.credential_names))
        limit.requests += 1
        try:
            call = await self._send(request, body, limit)
            try:
                return await self._relay(request, call)
            finally:
                call.answer.close()  # which frees the slot
                limit.record_duration(perf_counter() - call.started)
        finally:
            limit.requests -= 1

    async def _relay(
        self, request: web.BaseRequest, call: ProxiedCall
    ) -> tuple[RelayedAnswer, str]:
        stops_sdk = SDK_RETRY_COUNT in request.headers and call.repeat_may_harm()
        replaced = DO_NOT_RETRY if stops_sdk else {}
        try:
            answer = await relay(
                request, call.answer, call.start, self._options.upstream, self._counters, replaced
            )
        except aiohttp.ClientError:
            outcome = status.ABANDONED
            if request.transport is not None and not request.transport.is_closing():
                self._log("the upstream broke off an answer that had begun")
                outcome = status.FAILED if call.sent.is_harmless() else status.IN_DOUBT
            return RelayedAnswer(keep_alive=False), outcome
        return answer, status.ANSWERED

    async def _send(
        self, request: web.BaseRequest, body: Body, limit: CredentialLimit
    ) -> ProxiedCall:
        """Waits for the request's turn and its limit, and makes its attempts."""
        whole = self._options.policy.deadline
        max_wait = min(self._options.max_wait, whole or inf)
        waiter = WaitingRequest(self._queue, limit, perf_counter() + max_wait)
        caller = request.remote, request.headers.get("User-Agent")
        try:
            async with waiter.scope:
                with nullcontext() if whole is None else deadline(whole):
                    await waiter.take_turn(request.protocol, caller)
                    return await self._upstream.send(request, body, waiter)
        except TimeoutError:
            waiter.leave()
            raise _dismissed(waiter.dismissal, limit, max_wait) from None
        finally:
            waiter.leave()


def _dismissed(dismissal: Dismissal, limit: CredentialLimit, max_wait: float) -> ProxyProblem:
    if dismissal is Dismissal.STOPPING:
        return ProxyProblem(503, "stopping", "The proxy is stopping.", retry_after=1)
    if limit.unanswered_since is not None and dismissal is Dismissal.MAX_WAIT:
        return upstream_down(limit.snapshot().wait)
    code, detail = "queue_full", "Too many requests are waiting. See --max-waiting."
    if dismissal is Dismissal.MAX_WAIT:
        code, longest = "max_wait", formatting.duration(max_wait)
        detail = f"The upstream's limit leaves no room within {longest}. See --max-wait."
    return ProxyProblem(429, code, detail, retry_after=limit.retry_after(max_wait))


def _outcome_of(problem: ProxyProblem) -> str:
    if problem.in_doubt:
        return status.IN_DOUBT
    failed = problem.status >= 500 and problem.code != "stopping"
    return status.FAILED if failed else status.TURNED_AWAY
