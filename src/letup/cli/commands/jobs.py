"""`letup jobs`: shows, retries and purges the jobs in a queue's file."""

import sys
from dataclasses import asdict
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import click

from letup.cli.flags import PATH, command, flag, json_flag
from letup.cli.output import print_error, print_json
from letup.errors import InputError, StoreError, quoted
from letup.formatting import counted
from letup.policy.units import duration
from letup.policy.validation import count
from letup.redaction import without_url_secrets

if TYPE_CHECKING:
    from letup.jobs import Queue
    from letup.jobs.job import State


@command
@click.argument("file", type=PATH, metavar="FILE")
@flag("--state", "STATE", "Which jobs: waiting, running, done or failed. The default is failed.")
@flag("--key", "KEY", "Only the job with this key. It is shown in full, whatever its state.")
@flag("--retry", None, "Make the jobs due now. Failed jobs have all their retries again.")
@flag("--purge", None, "Delete the jobs.")
@flag("--older-than", "TIME", "Purge only jobs that last changed this long ago, such as 7d.")
@flag("--limit", "N", "The most jobs to list. The default is 20, and all with --json.")
@flag("--show-secrets", None, "Show keys and payloads as they were put, with any credentials.")
@json_flag
def jobs(
    file: Path,
    state: "State | None",
    key: str | None,
    retry: bool,
    purge: bool,
    older_than: str | None,
    limit: str | None,
    show_secrets: bool,
    as_json: bool,
) -> None:
    """Show, retry or purge the jobs in a queue.

    Example: letup jobs webhooks.db --retry
    """
    from letup.database import connect
    from letup.jobs import Queue
    from letup.jobs.schema import FORMAT

    if retry and purge:
        raise InputError("give --retry or --purge, not both")
    if older_than is not None and not purge:
        raise InputError("--older-than works only with --purge")
    if limit is not None and (retry or purge):
        raise InputError("--limit only shortens the list: choose jobs with --state or --key")
    age = None if older_than is None else duration("--older-than", older_than)
    most = None if limit is None else count("--limit", limit, least=0)
    chosen = state or "failed"
    listed = state if key is not None and not (retry or purge) else chosen
    try:
        connect(file, FORMAT, create=False).close()
        with Queue(file) as queue:
            if key is not None:
                _check_found(queue, listed, key)
            if retry:
                _print_change("retried", queue.retry(chosen, key=key), chosen, as_json)
            elif purge:
                _print_change(
                    "purged", queue.purge(chosen, key=key, older_than=age), chosen, as_json
                )
            else:
                _show(queue, listed, key, most, show_secrets, as_json)
    except StoreError as error:
        print_error(str(error))
        sys.exit(1)


def _check_found(queue: "Queue", state: "State | None", key: str) -> None:
    if next(queue.jobs(state, key=key), None) is not None:
        return
    shown = quoted(without_url_secrets(key))
    if (other := next(queue.jobs(key=key), None)) is None:
        raise InputError(f"no job has the key {shown}")
    raise InputError(f"the job {shown} has the state {other.state}, and --state is {state}")


def _print_change(change: str, number: int, state: str, as_json: bool) -> None:
    if as_json:
        print_json({change: number})
    else:
        done = "Queued {} to run now." if change == "retried" else "Deleted {}."
        print(done.format(counted(number, f"{state} job")))


def _show(
    queue: "Queue",
    state: "State | None",
    key: str | None,
    most: int | None,
    show_secrets: bool,
    as_json: bool,
) -> None:
    from letup.cli.views import jobs as view
    from letup.jobs.redaction import redacted

    found = queue.jobs(state, key=key)
    if not show_secrets:
        found = map(redacted, found)
    if as_json:
        print_json({"counts": queue.counts(), "jobs": list(map(asdict, islice(found, most)))})
    elif key is not None:
        for job in found:
            view.show_job(job)
    else:
        view.show_queue(queue.counts(), list(islice(found, 20 if most is None else most)))
