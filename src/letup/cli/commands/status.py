"""`letup status`: shows the current state of the guards that share a store."""

import sys
from typing import Any

from letup.cli.flags import command, flag, json_flag
from letup.cli.output import console, print_error, print_json, printable, with_flags
from letup.errors import StoreError
from letup.formatting import duration, rate

_BREAKER_STYLES = {"closed": "green", "half-open": "yellow", "open": "red"}


@command
@flag(
    "--store",
    "FILE|URL",
    "The file of limits, or the Redis or Valkey server.",
    envvar="LETUP_STORE",
    show_envvar=True,
    required=True,
)
@json_flag
def status(store: str, as_json: bool) -> None:
    """Show each shared guard's limits, slots in use, pause and breaker.

    Example: letup status --store limits.db
    """
    from letup.store import Store

    try:
        guards = Store(store).read_status()
    except StoreError as error:
        print_error(str(error))
        sys.exit(1)
    if as_json:
        print_json({"guards": guards})
    elif guards:
        _show(guards)
    else:
        print("No guard has used this store recently.")


def _show(guards: list[dict[str, Any]]) -> None:
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, pad_edge=False, header_style="bold")
    table.add_column("guard", overflow="fold")
    for heading in ("processes", "waiting", "slots in use", "rate", "pause"):
        table.add_column(heading, justify="right", no_wrap=True)
    table.add_column("breaker", no_wrap=True)
    for guard in guards:
        table.add_row(
            printable(guard["name"]),
            f"{guard['processes']:,}",
            f"{guard['waiting']:,}",
            _slots(guard),
            rate(guard["rate"]) if guard["rate"] else "-",
            Text(duration(guard["paused"]), "yellow") if guard["paused"] else "-",
            Text(_breaker(guard), _BREAKER_STYLES.get(guard["breaker"], "")),
        )
    console().print(table)
    for guard in guards:
        if guard["found_limit"]:
            limit = with_flags(guard["found_limit"], guard["limit_flags"])
            print(printable(f"Limit found for {guard['name']}: {limit}"))


def _slots(guard: dict[str, Any]) -> str:
    if guard["concurrency"] is None:
        return f"{guard['in_flight']:,}" if guard["in_flight"] else "-"
    return f"{guard['in_flight']:,} of {guard['concurrency']:,}"


def _breaker(guard: dict[str, Any]) -> str:
    if guard["breaker"] != "open":
        return printable(guard["breaker"] or "-")
    return f"open for {duration(guard['retry_after'])}" if guard["retry_after"] else "probe due"
