"""The flags that `fetch` and `send` have in common."""

from functools import partial

from letup.batch.options import AUTO, BatchOptions
from letup.cli.flags import PATH, Decorator, Function, flag
from letup.core.limits.patience import DEFAULT_SECONDS

requests_flag = partial(flag, heading="Requests")
_fleet_flag = partial(flag, heading="Several processes")

quotes_flag = partial(
    flag,
    "--quotes/--no-quotes",
    None,
    "Whether a table quotes its cells, or its quotes are only text.",
    default=None,
)
sheet_flag = partial(flag, "--sheet", "NAME", "The sheet to read from an xlsx workbook.")


def batch_flags() -> Decorator:
    """Declares the flags."""
    flags = (
        requests_flag(
            "--header -H headers",
            "'NAME: VALUE'",
            "Send a header, or those in @FILE. ${NAME} is read from the environment. "
            "May be repeated.",
            multiple=True,
        ),
        requests_flag(
            "--allow-origin",
            "ORIGIN",
            "Let this origin have the credentials in -H, as in https://*.example.com. "
            "May be repeated.",
            multiple=True,
        ),
        requests_flag("--cacert", "FILE", "Trust these certificates, not the system's.", type=PATH),
        requests_flag(
            "--connections",
            "N",
            "Requests in flight over all origins.",
            default=f"{BatchOptions.connections}",
        ),
        requests_flag(
            "--patience",
            "TIME",
            f"Give up on an origin that fails every request for this long. {AUTO} is "
            f"{DEFAULT_SECONDS}s, but an hour if the failures may be a rate limit, and only a few "
            "attempts for a host that never responds while others do.",
            default=AUTO,
        ),
        requests_flag(
            "--retry-status", "N", "Also retry this status. May be repeated.", multiple=True
        ),
        requests_flag(
            "--throttle-status",
            "N",
            "Treat this status like 429, for a server that refuses requests with 403 or 503. "
            "May be repeated.",
            multiple=True,
        ),
        _fleet_flag("--shard", "I/N", "Take only shard I of N, counted from 1."),
        _fleet_flag("--store", "FILE|URL", "Share each origin's limits in this file or on Redis."),
    )

    def decorate(command: Function) -> Function:
        for add in reversed(flags):
            add(command)
        return command

    return decorate
