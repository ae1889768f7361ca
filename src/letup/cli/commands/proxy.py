"""`letup proxy`: keeps any program's requests within a server's limit."""

import gc
import sys
import warnings
from functools import partial
from importlib.util import find_spec
from typing import Any

import click

from letup.cli.flags import PATH, command, flag
from letup.cli.output import print_warning
from letup.cli.policy_flags import policy_flags
from letup.cli.views.batch_progress import display
from letup.errors import InputError
from letup.formatting import counted
from letup.policy import Policy
from letup.policy.model import SETTINGS
from letup.proxy.options import MAX_WAITING, ProxyOptions, default_settings

_callers = partial(flag, heading="Callers")
_upstream = partial(flag, heading="The upstream")


@command
@click.argument("upstream", metavar="URL")
@_callers("--listen", "[HOST:]PORT", "Where callers connect.", default="127.0.0.1:8080")
@_callers(
    "--allow-host", "NAME", "Accept this name in the Host header. May be repeated.", multiple=True
)
@_callers("--max-wait", "TIME", "Answer 429 to a request that would wait longer.", default="1min")
@_callers(
    "--max-waiting",
    "N",
    f"Answer 429 when this many requests wait.  [default: {MAX_WAITING}]",
)
@_callers("--max-body", "SIZE", "Answer 413 to a larger request.", default="1GB")
@_callers(
    "--credential",
    "NAME",
    "The header or query parameter whose every value has its own limit, or none for one limit. "
    "By default, Authorization and the usual API keys. May be repeated.",
    multiple=True,
)
@_upstream("--cacert", "FILE", "Trust these certificates, not the system's.", type=PATH)
@_upstream(
    "--idempotent",
    None,
    "Repeat a POST whose outcome is unknown. Use it only if a repeat is harmless.",
)
@_upstream("--retry-status", "N", "Also retry this status. May be repeated.", multiple=True)
@_upstream(
    "--throttle-status",
    "N",
    "Treat this status like 429, for a server that refuses requests with 403 or 503. "
    "May be repeated.",
    multiple=True,
)
@_upstream("--store", "FILE|URL", "Share each credential's limits in this file or on Redis.")
@policy_flags(*(name for name in SETTINGS if name != "nested"), base=default_settings())
def proxy(policy: Policy, upstream: str, **flags: Any) -> None:
    """Keep any program within a server's limit, as a local proxy.

    Point the program's base URL at the proxy. It finds the limit of the server at URL, makes
    requests wait for it, and retries those that are safe to send again.

    Example: letup proxy https://api.example.com --listen 127.0.0.1:8080
    """
    options = ProxyOptions.parse(policy, upstream, **flags)
    if not (find_spec("aiohttp") and find_spec("platformdirs")):
        raise InputError("the proxy needs an extra: pip install 'letup[proxy]'")
    import asyncio

    from letup.proxy.server import serve
    from letup.proxy.status import ProxyCounters

    counters = ProxyCounters()
    warnings.showwarning = _log_warning
    gc.freeze()  # imported modules live to the end
    with display("requests") as on_progress:
        finished = asyncio.run(serve(options, counters, on_progress, print_warning))
    ends = [f"{count:,} {name}" for name, count in counters.outcomes.items() if count]
    print_warning(", ".join([f"stopped after {counted(counters.requests, 'request')}", *ends]))
    sys.exit(0 if finished else 130)


def _log_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    print_warning(str(message).removeprefix("letup: "))
