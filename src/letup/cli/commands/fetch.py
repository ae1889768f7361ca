"""`letup fetch`: downloads a list."""

import gc
import re
import signal
import sys
from functools import partial
from pathlib import Path
from typing import Any

import click

from letup import formatting
from letup.cli.batch_flags import batch_flags, quotes_flag, requests_flag, sheet_flag
from letup.cli.flags import PATH, command, flag, json_flag
from letup.cli.output import print_error, print_json
from letup.cli.policy_flags import policy_flags
from letup.cli.views.batch_progress import display
from letup.cli.views.batch_summary import EXAMPLES, Wording, print_summary
from letup.fetch.inputs.sources import are_files
from letup.fetch.options import FetchOptions, default_settings
from letup.fetch.results.summary import Failure, FetchCounters
from letup.fetch.run import rows_of_lists, run
from letup.policy import Policy
from letup.policy.model import SETTINGS

_lists = partial(flag, heading="Lists")
_files = partial(flag, heading="Files")


def _interrupt(*_: object) -> None:
    """Stops the run. Later signals are ignored, so that they cannot cut its clean-up short."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: None)
    raise KeyboardInterrupt


@command
@click.argument("lists", metavar="LIST...", nargs=-1, required=True)
@flag("--output -o", "DIR", "The folder to download into.", type=PATH, required=True)
@_lists("--column", "NAME", "The column of URLs, by name or number, or a path such as images.url.")
@_lists("--encoding", "NAME", "The list's encoding, such as cp1251. By default it is detected.")
@quotes_flag("Lists")
@sheet_flag("Lists")
@_lists("--id", "COLUMN", "Identify rows by this column, so that their URLs may be renewed.")
@_lists("--checksum", "COLUMN", "The column of checksums, or none. By default, its name shows it.")
@_files(
    "--name",
    "PATTERN",
    "Name files from columns, as in '{sku}{ext}', or as the server does: '{filename}'.",
)
@_files(
    "--expect",
    "TYPE",
    "Fail a file whose content is not of this type: image, video, audio, a media type, or any. "
    "May be repeated.",
    multiple=True,
)
@_files("--refresh", None, "Replace the files that have changed on the server.")
@_files("--adopt", None, "Accept another tool's files, and fetch those that are cut short.")
@_files("--overwrite", None, "Replace files that letup did not write.")
@_files("--skip-permanent", None, "Skip URLs that got 404 or 410 in an earlier run.")
@_files("--max-size", "SIZE", "Fail a file larger than this, such as 20MB.")
@_files("--raw", None, "Save each body as it is sent, even if it has a Content-Encoding.")
@_files("--report", "FILE", "Write each row's outcome, as .csv or .jsonl.", type=PATH)
@_files("--sha256", None, "Add each file's SHA-256 to the report.")
@requests_flag("--cookies", "FILE", "Send the cookies in this Netscape cookie file.", type=PATH)
@requests_flag(
    "--stall-timeout",
    "TIME",
    "End a transfer that is stalled for this long.",
    default=f"{FetchOptions.stall_timeout}s",
)
@batch_flags()
@json_flag
@policy_flags(*(name for name in SETTINGS if name != "nested"), base=default_settings())
def fetch(
    policy: Policy,
    lists: tuple[str, ...],
    output: Path,
    as_json: bool,
    **flags: Any,
) -> None:
    """Download a list of URLs, as fast as each server allows.

    A LIST is a file of URLs (text, CSV, TSV, JSON, Parquet, xlsx or aria2's format), - for stdin,
    or one URL.

    letup finds each origin's limit by itself; --rate and --concurrency cap it per origin.
    Run the same command again to finish what is left.

    Example: letup fetch urls.txt -o images
    """
    options = FetchOptions.parse(policy, **flags)
    rows = rows_of_lists(lists, options, print_error)
    counters = FetchCounters(EXAMPLES)
    stopped, status = None, 0
    # Imported modules live to the end and rows form no cycles, so frequent collections are waste.
    gc.freeze()
    gc.set_threshold(50_000)
    # A stop by `timeout`, Docker or systemd must also leave the summary and the report.
    signal.signal(signal.SIGTERM, _interrupt)
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, _interrupt)
    try:
        with display() as on_progress:
            run(
                rows,
                output,
                options,
                counters,
                finite=are_files(lists),
                on_progress=on_progress,
                warn=print_error,
            )
    except KeyboardInterrupt:
        stopped, status = "interrupted", 130
    except OSError as error:
        stopped, status = f"cannot continue writing to {output}: {error.strerror}", 1
    if as_json:
        print_json(counters.summary().as_dict())
    print_summary(counters, _wording(counters, output), stderr=as_json, finished=stopped is None)
    if stopped:
        print_error(f"{stopped}. Run the same command to resume.")
    sys.exit(status or int(bool(counters.failures)))


def _wording(counters: FetchCounters, folder: Path) -> Wording:
    summary = counters.summary()
    return Wording(
        headline=f"{formatting.counted(summary.downloaded, 'file')} downloaded",
        place=f" to {folder}",
        nothing="Nothing to download: the list has no URLs.",
        advice="The same command retries what failed. --report FILE lists every row.",
        hints=summary.hints,
        describe=_without_query,
    )


def _without_query(failure: Failure) -> str:
    # A query may be signed, and a terminal's text ends up in logs and bug reports.
    return re.sub(r"(?s)([?#]|;(?=\w+=)).*", r"\1...", failure.url)
