"""`letup send`: sends a request for each row of a file, once."""

import gc
import sys
from functools import partial
from pathlib import Path
from typing import Any

import click

from letup.batch.signals import EVERY_STOP
from letup.cli.batch_flags import batch_flags, quotes_flag, sheet_flag
from letup.cli.flags import PATH, command, flag, json_flag
from letup.cli.output import print_error, print_json, print_warning
from letup.cli.policy_flags import policy_flags
from letup.cli.views.batch_progress import display
from letup.cli.views.batch_summary import EXAMPLES, print_summary
from letup.cli.views.send_summary import wording
from letup.policy import Policy
from letup.policy.model import SETTINGS
from letup.send.options import SendOptions, default_settings
from letup.send.resend import FAILED
from letup.send.run import Run
from letup.send.summary import HOW_TO_RESUME, SendCounters

_input = partial(flag, heading="Input")
_answers = partial(flag, heading="Answers")
_cost = partial(flag, heading="Trial and cost")
_again = partial(flag, heading="Sending again")


@command
@click.argument("rows", metavar="FILE")
@flag("--output -o", "FILE", "The results: .csv, .tsv, .xlsx, .parquet or .jsonl.", type=PATH)
@flag("--url", "URL", "Where the requests go. {{column}} fills its path or its query.")
@flag("--body", "FILE", "The JSON body of each request. {{column}} fills its strings.")
@flag("--method", "NAME", "The HTTP method.", default="POST")
@_input("--encoding", "NAME", "The input's encoding, such as cp1252, if it is not Unicode.")
@sheet_flag("Input")
@quotes_flag("Input")
@_input(
    "--lines form",
    "FORM",
    "What JSON Lines with no template are: bodies or requests. By default the first decides.",
)
@_answers(
    "--pick",
    "NAME=PATH",
    "Add a column from each answer, as in label=choices.0.message.content. May be repeated.",
    multiple=True,
)
@_answers("--allow-cut", None, "Accept an answer that was cut at max_tokens.")
@_answers("--keep-going", None, "Go on even if the first 20 answers all fail alike.")
@_cost(
    "--dry-run", None, "Send nothing: check the rows, show the first request, estimate the cost."
)
@_cost("--limit", "N", "Send only N rows, and estimate the rest from their answers.")
@_cost("--price", "PRICES", "What a million tokens cost, as in input=0.15,output=0.60.")
@_cost("--max-spend", "AMOUNT", "The most that all the batch's runs may cost. It needs max_tokens.")
@_again(
    "--resend",
    "WHICH",
    "Send finished rows again: in-doubt, failed, invalid, a status such as 500, id=ID or line=N. "
    "May be repeated.",
    multiple=True,
)
@_again("--retry-failed", None, "The same as --resend failed.")
@_again(
    "--idempotent",
    None,
    "Repeat a request whose outcome is unknown. Use it only if the server honours "
    "Idempotency-Key, or a repeat is harmless.",
)
@_again(
    "--same-batch",
    None,
    "Go on although --url, --body, --lines or the order of keys has changed. What is finished "
    "stays so.",
)
@batch_flags()
@json_flag
@policy_flags(*(name for name in SETTINGS if name != "nested"), base=default_settings())
def send(policy: Policy, rows: str, output: Path | None, as_json: bool, **flags: Any) -> None:
    """Send a request for each row once, as fast as the server allows.

    FILE is a table (CSV, TSV, xlsx, Parquet or JSON) whose columns fill --body and --url. With no
    {{column}}, it is JSON Lines of bodies or of whole requests. FILE may be - for stdin.

    Stop it in any way, and the same command goes on. A finished row is sent again only on request.

    Example: letup send tickets.csv -o labelled.csv --url "$API" --body prompt.json --limit 20
    """
    flags["resend"] += (FAILED,) * flags.pop("retry_failed")
    options = SendOptions.parse(policy, **flags)
    counters, interrupted = SendCounters(EXAMPLES), False
    # Imported modules live to the end and requests form no cycles, so collect seldom.
    gc.freeze()
    gc.set_threshold(50_000)
    try:
        with display("requests") as on_progress:
            Run(options, counters, print_warning, EVERY_STOP, on_progress).send(rows, output)
    except KeyboardInterrupt:
        interrupted = True
        counters.stopped.append(f"interrupted. {HOW_TO_RESUME}")
    if as_json:
        print_json(counters.summary().as_dict())
    if counters.rows or not counters.stopped:
        words = wording(counters, options, output)
        print_summary(counters, words, stderr=as_json, finished=not counters.stopped)
    for reason in counters.stopped:
        print_error(f"{reason}.")
    sys.exit(130 if interrupted else int(bool(counters.stopped or counters.failures)))
