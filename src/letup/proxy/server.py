"""Listens for callers, shows the figures, and stops without cutting a request short."""

import asyncio
import os
import sys
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress
from functools import partial
from itertools import count
from typing import Any

from aiohttp import web
from yarl import URL

from letup.batch.progress import ProgressCallback
from letup.batch.signals import EVERY_STOP, on_signals
from letup.errors import InputError
from letup.formatting import counted
from letup.proxy import status
from letup.proxy.bodies import CONTINUE
from letup.proxy.handler import ProxyHandler
from letup.proxy.limits import CredentialLimits
from letup.proxy.log import ProxyLog
from letup.proxy.options import ProxyOptions
from letup.proxy.problems import ProxyProblem
from letup.proxy.relay import RelayedAnswer
from letup.proxy.upstream import LONGEST_HEADER, Upstream
from letup.proxy.waiting import RequestQueue

_TICK = 0.1
_TICKS_PER_SAVE = 50
_BACKLOG = 4096
_MOST_FILES = 1 << 20


class _CallerConnection(web.RequestHandler):
    """A caller's connection. aiohttp's own would log a request that it cannot read, key and all."""

    def __init__(self, server: web.Server, handler: ProxyHandler) -> None:
        super().__init__(
            server,
            loop=asyncio.get_running_loop(),
            access_log=None,  # type: ignore[arg-type]
            auto_decompress=False,
            max_line_size=LONGEST_HEADER,
            max_field_size=LONGEST_HEADER,
        )
        self._proxy = handler

    def handle_error(
        self,
        request: web.BaseRequest,
        status: int = 500,
        exc: BaseException | None = None,
        message: str | None = None,
    ) -> web.StreamResponse:
        if status == 400:
            detail = "The request is not valid HTTP/1.1, or a line of it is over 64 KiB."
            problem = ProxyProblem(400, "bad_request", detail)
        else:
            detail = f"The proxy raised {type(exc).__name__}."
            problem = ProxyProblem(500, "proxy_failed", detail, in_doubt=True)
        response = self._proxy.answer_with(problem, request)
        response.force_close()
        has_begun = request.writer.output_size > len(CONTINUE)
        return RelayedAnswer(keep_alive=False) if has_begun else response

    def log_exception(self, *args: Any, **kwargs: Any) -> None:
        pass


async def serve(
    options: ProxyOptions,
    counters: status.ProxyCounters,
    on_progress: ProgressCallback,
    write: Callable[[str], object],
) -> bool:
    """Serves until a signal comes. Returns False if a second one cut running requests short.

    Raises:
        InputError, StoreError: The address, the certificates or the store cannot be used.
    """
    loop, log, signals = asyncio.get_running_loop(), ProxyLog(write), list[None]()
    async with AsyncExitStack() as stack:
        stack.enter_context(on_signals(EVERY_STOP, partial(signals.append, None)))
        limits = await asyncio.to_thread(CredentialLimits, options, log)
        stack.callback(limits.close)
        upstream = Upstream(options, counters, log)
        stack.push_async_callback(upstream.close)
        # A request that waits may have two files open, and one in flight three.
        bound = min(options.max_waiting, _raise_file_limit() // 3)
        queue = RequestQueue(bound, has_store=options.store is not None)
        handler = ProxyHandler(upstream, limits, queue)
        server = web.Server(handler, handler_cancellation=True)
        stack.push_async_callback(server.shutdown, _TICK)
        listener = await _listen(loop, partial(_CallerConnection, server, handler), options)
        stack.callback(listener.close)
        host, port = listener.sockets[0].getsockname()[:2]
        _check_for_loop(options, port)
        address = URL.build(scheme="http", host=host, port=port)
        log(f"listening on {address} for {options.upstream}")
        for tick in count(1):
            await asyncio.sleep(_TICK)
            on_progress(status.progress(options, counters, limits.all()))
            if tick % _TICKS_PER_SAVE == 0:
                limits.save()
            if signals and not queue.stopping:
                if in_flight := sum(it.in_flight for it in limits.all()):
                    first = counted(in_flight, "request")
                    log(f"stopping, with {first} to answer first. Ctrl-C again stops at once")
                listener.close()
                queue.stop()
            if signals and not (counters.running or _is_writing(server)):
                break
            if len(signals) > 1:
                handler.if_cancelled = status.IN_DOUBT
                return False
    return True


async def _listen(
    loop: asyncio.AbstractEventLoop,
    connection: Callable[[], _CallerConnection],
    options: ProxyOptions,
) -> asyncio.Server:
    try:
        return await loop.create_server(connection, options.host, options.port, backlog=_BACKLOG)
    except (OSError, UnicodeError) as error:
        number = getattr(error, "errno", None) or 0
        cause = os.strerror(number) if number > 0 else "no such address"
        raise InputError(
            f"cannot listen on port {options.port} of {options.host}: {cause}. See --listen"
        ) from None


def _check_for_loop(options: ProxyOptions, port: int) -> None:
    url = URL(options.upstream)
    if url.port == port and url.host in options.host_names | {"127.0.0.1", "::1"}:
        raise InputError("the upstream is the proxy itself: give another port to --listen")


def _is_writing(server: web.Server) -> bool:
    """Whether a caller has yet to take the end of its answer."""
    return any(it.transport and it.transport.get_write_buffer_size() for it in server.connections)


def _raise_file_limit() -> int:
    """Allows as many open files as the system will, and returns that number."""
    if sys.platform == "win32":
        return _MOST_FILES
    import resource

    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    for wanted in (hard, 10_240):  # macOS reports no hard limit, and has this one
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
            break
    soft, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return soft if soft > 0 else _MOST_FILES
