"""One request on its way through a guard, whichever client sends it."""

import copy
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from math import inf
from time import perf_counter
from typing import Any, Self
from uuid import uuid4

from letup.core.http_semantics import IDEMPOTENT_METHODS
from letup.core.retry.state import StopReason, exceeds_max_retry_after
from letup.core.verdict import SUCCESS, FailureVerdict, Success, Throttled, Verdict, amended
from letup.errors import GaveUp
from letup.guard import state_of
from letup.http.adapters.base import AdapterMixin
from letup.http.adapters.cookies import update_cookies
from letup.http.adapters.error_body import BufferedErrorBody, may_hold_error
from letup.http.adapters.rewind import RewindableBody
from letup.http.adapters.route_quotas import route_of
from letup.http.clients.faults import Fault, fault_of
from letup.http.clients.introspection import headers_of, method_of, part, status_of
from letup.http.headers.ratelimit import names_route, route_quota
from letup.http.outcomes import error_status, response_of, was_refused, was_unsent
from letup.http.resending import KEY_HEADER, RequestInfo, current_request
from letup.runtime.backends.event_loop import LoopBackend
from letup.runtime.calls import error_marks
from letup.runtime.calls.attempt_scope import enclosing_attempts, enclosing_logs
from letup.runtime.calls.callables import awaited
from letup.runtime.calls.costs import settle, settle_unsent
from letup.runtime.calls.drivers import arun
from letup.runtime.calls.effects import Effect
from letup.runtime.calls.guarded_call import GuardedCall
from letup.runtime.calls.hooks import Hooks
from letup.runtime.classify import OutcomeClassifier
from letup.runtime.scope import remaining

_SHORTEST_TIMEOUT = 0.001  # a socket takes 0 to mean "do not block"


class HttpCall(Hooks, ABC):
    """One request and its retries. Each client has a subclass, to send and to close.

    It repeats only what is safe to repeat, whatever `on` says, and closes each response that the
    caller does not get. `request` is the adapter's to change, and `sources` are what its body is
    read from. `loop` is `None` for a client that blocks, whose coroutines then never suspend.
    """

    is_request = True
    start_by = inf
    """The time after which no attempt starts."""
    stop: StopReason | None = None
    """Why the guard gave up, if it has."""

    def __init__(
        self,
        adapter: AdapterMixin,
        request: Any,
        sources: Iterable[object],
        loop: LoopBackend | None,
    ) -> None:
        self.adapter, self.request, self._loop = adapter, request, loop
        self.guard = adapter.guard_for(request.url)
        self._state = state_of(self.guard)
        self.holds_slot = adapter._request_options.hold_slot
        self.attempts = self._not_acted_on = 0
        self._serial: int | None = None
        """The next attempt's place in its route's quota, once it has one."""
        method = method_of(request)
        self._has_callers_key = bool(request.headers.get(KEY_HEADER, "").strip())
        if adapter._makes_keys and method not in IDEMPOTENT_METHODS:
            quoted_key = f'"{uuid4()}"'  # as the IETF's draft asks
            request.headers.setdefault(KEY_HEADER, quoted_key)
        self._key = request.headers.get(KEY_HEADER, "").strip() or None
        idempotent = self._state.classifier.assumes_idempotent
        self.sent = RequestInfo(
            request, method, bool(self._key), idempotent, adapter._retry_refused
        )
        self._effect: Effect | None = None
        self.body = RewindableBody(sources)
        self._jar_cookies = self.jar_cookies() if "Cookie" in request.headers else ""
        self.response: Any = None
        self.ends = inf
        """When the running attempt of a blocking client must be over, in real time."""

    @abstractmethod
    async def send(self) -> None:
        """Makes one attempt, and sets `response` as soon as there is one to close."""

    @abstractmethod
    async def close(self, response: Any) -> None:
        """Frees the connection. An error body that arrived whole stays readable."""

    @abstractmethod
    def jar_cookies(self) -> str:
        """The `Cookie` header that the client's jar now has for the request's URL."""

    @abstractmethod
    def call_when_closed(self, response: Any, callback: Callable[[], object]) -> None:
        """Calls back once the body has been read or dropped, which may be at once."""

    def clone(self) -> Self:
        """A copy that can send the request while this one does."""
        return copy.copy(self)

    def hold_slot(self, value: Any, release: Callable[[], object]) -> object:
        self.call_when_closed(value, finalizer := weakref.finalize(value, release))
        return finalizer

    async def discard(self, value: Any) -> None:
        await self.close(value)

    def mark_response(self, gave_up: GaveUp) -> None:
        """The caller gets the last response, and outer guards must not retry it."""
        error_marks.pass_on(gave_up, self.response)

    async def perform(self) -> Any:
        """Returns the last response, whatever its status, or raises the last error."""
        options, attempt = self.adapter._request_options.for_request(self.guard), self._attempt
        name, args = type(self.adapter), (self.request,)
        call = GuardedCall(self._state, options, self._loop, name, args, {}, self)
        call.reads_results |= self.holds_slot
        call.start_by = min(call.start_by, self.start_by)
        if id(self.adapter) not in self._state.clients:
            self._state.clients[id(self.adapter)] = self.adapter
            call.demand = call.demand._replace(new_client=True)
        if not (self.sent.is_harmless() and self.body.in_memory):
            call.may_hedge = False
        elif options.hedge is not None and self._loop is not None:
            attempt = self._attempt_on_copy
        if not self.sent.idempotent:
            for outer in enclosing_attempts(streams=False):
                outer.before_effect(self._key)
            self._outer_logs = enclosing_logs()
        try:
            result = await arun(call, attempt)
            if self.response is not None and result is not self.response:  # it is the fallback's
                await self.close(self.response)
            return result
        except BaseException as error:
            response = self.response
            if response is None or part(error, "response") is response:
                raise
            if isinstance(error, GaveUp) and error.value is response:
                self.mark_response(error)
                return response
            await self.close(response)
            raise
        finally:
            self.response, self.stop = None, call.stop
            self.adapter._keep_guard(self.guard)

    def repeat_may_harm(self) -> bool:
        """Whether the caller may cause a second effect by making this request again."""
        is_safe = self.sent.idempotent or self._has_callers_key
        return not is_safe and self.attempts > self._not_acted_on

    def start_time_limit(self) -> None:
        """Sets `ends`, for a blocking client."""
        if self._loop is None and (left := remaining()) is not None:
            self.ends = perf_counter() + left

    def buffer_for(self, status: int) -> BufferedErrorBody | None:
        """A buffer for the start of the streamed response, if that may hold an error."""
        headers = self.response.headers
        if not may_hold_error(self.sent.method, status, headers):
            return None
        return BufferedErrorBody(status, headers.get("Content-Type", ""))

    def socket_timeout(self, own: float | None) -> float | None:
        """The client's own timeout, or the time left if that is less."""
        if self.ends == inf:
            return own
        left = max(self.ends - perf_counter(), _SHORTEST_TIMEOUT)
        return left if own is None else min(own, left)

    def check_time(self) -> None:
        """A socket's timeout starts afresh with every read, so alone it cannot end a slow body."""
        if perf_counter() >= self.ends:
            raise TimeoutError("the response was still arriving")

    def classify(self, classifier: OutcomeClassifier, outcome: Any, raised: bool) -> Verdict:
        if not raised:
            self.response = outcome  # which a clone has received, if the request is hedged
        token = current_request.set(self.sent)
        try:
            verdict = super().classify(classifier, outcome, raised)
        finally:
            current_request.reset(token)
        if self._state.config.policy.adaptive and self.response is not None:
            verdict = self._keep_route_quota(verdict)
        failed = raised or isinstance(verdict, FailureVerdict) or (status_of(outcome) or 0) >= 300
        unsent = failed and was_unsent(outcome, self.request)
        refused = failed and was_refused(outcome, response_of(outcome))
        self._not_acted_on += unsent or refused
        if self._effect is not None:
            if unsent or refused or self.sent.idempotent:
                self._effect.withdraw()
            else:
                error_marks.mark_effect(outcome, self._effect)
        if not isinstance(verdict, FailureVerdict):
            return verdict
        verdict = self.sent.judge(verdict, unsent=unsent, refused=refused)
        body_is_unread = unsent and fault_of(outcome) is Fault.NOT_SENT
        return (
            verdict if body_is_unread or self.body.can_rewind() else amended(verdict, repeat=False)
        )

    async def before_backoff(self) -> None:
        self._serial = None
        if self.response is not None:
            await self.close(self.response)

    def take_route_quota(self, deadline: float) -> float:
        quotas, now = self.adapter._route_quotas, self._state.clock.time()
        if self._serial is not None or not quotas:
            return 0.0
        self._serial, wait = quotas.try_start(self._route(), now)
        too_long = (
            exceeds_max_retry_after(self._state.config.policy, wait) or now + wait >= deadline
        )
        return 0.0 if too_long else wait  # then the server decides

    def _route(self) -> tuple[str, ...]:
        account = self.request.headers.get("Authorization", "")
        return route_of(self.sent.method, str(self.request.url), account)

    def _keep_route_quota(self, verdict: Verdict) -> Verdict:
        """Records a quota that covers only this route, and hides it from the origin's guard."""
        named = names_route(self.response.headers)
        if not (named and (remaining_reset := route_quota(headers_of(self.response)))):
            return verdict
        figures, now = Success(*remaining_reset), self._state.clock.time()
        self.adapter._route_quotas.update(self._route(), self._serial or 0, figures, now)
        if isinstance(verdict, Throttled) and not figures.remaining:
            return amended(verdict, isolated=True)
        return SUCCESS if isinstance(verdict, Success) else verdict

    async def _attempt_on_copy(self, request: Any) -> Any:
        """One of the attempts that run side by side under hedging."""
        clone, self.response = self.clone(), None
        self.attempts += 1
        try:
            return await clone._attempt(request)
        except BaseException as error:
            if clone.response is not None and part(error, "response") is not clone.response:
                await self.close(clone.response)
            raise

    async def _attempt(self, request: Any) -> Any:
        """`request` is the call's argument, which `key`, `cost` and `before_retry` get."""
        self.response = None
        self.attempts += 1
        if self.attempts > 1:
            self.body.rewind()
            before, self._jar_cookies = self._jar_cookies, self.jar_cookies()
            update_cookies(self.request.headers, before, self._jar_cookies)
        self.start_time_limit()
        if not self.sent.idempotent:
            self._effect = Effect(self._key, self._outer_logs)
        try:
            await self.send()
        except Exception as error:
            if fault_of(error) is Fault.NOT_SENT and was_unsent(error, request):
                settle_unsent()
            if perf_counter() >= self.ends and fault_of(error) not in (None, Fault.FINAL):
                enclosing_attempts()[0].timed_out = True
            raise
        finally:
            self.ends = inf
        usage = self.adapter._request_options.usage
        if usage is not None and error_status(self.response) is None:
            settle(**await awaited(usage(self.response), self._loop is None, "usage") or {})
        return self.response
