"""`letup send`: sends a file of requests, once each."""

import gc
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from letup import formatting
from letup.batch.counters import IN_DOUBT
from letup.batch.errors import of_status
from letup.cli.batch_flags import batch_flags
from letup.cli.flags import PATH, command, flag, json_flag
from letup.cli.output import print_error, print_json
from letup.cli.policy_flags import policy_flags
from letup.cli.views.batch_progress import display
from letup.cli.views.batch_summary import EXAMPLES, Wording, print_summary
from letup.policy import Policy
from letup.policy.model import SETTINGS
from letup.send.options import SendOptions, default_settings
from letup.send.recorder import FailedLine, SendCounters
from letup.send.result import State
from letup.send.run import run

_ADVICE = {
    State.REFUSED: "The same command retries what failed for now.",
    State.FAILED: "A corrected line is sent on the next run. --retry-failed sends them unchanged.",
    State.IN_DOUBT: (
        "The server may have acted on a request in doubt, so only a run with --idempotent sends "
        "it again."
    ),
}
_BARE_503 = (
    "If this server sends 503 only to refuse a request, as at its limit, "
    "--throttle-status 503 sends these again."
)


@command
@click.argument("requests", metavar="FILE")
@flag("--output -o", "FILE", "The results, as JSON Lines.", type=PATH, required=True)
@flag("--url", "URL", "Where to POST each body, and the base of a relative url.")
@flag(
    "--lines form",
    "FORM",
    "What the lines are: bodies or requests. By default the first one decides.",
)
@flag("--encoding", "NAME", "The input's encoding, such as cp1251, if it is not Unicode.")
@flag(
    "--idempotent",
    None,
    "Repeat a request whose outcome is unknown. Use it only if the server honours "
    "Idempotency-Key, or a repeat is harmless.",
)
@flag("--retry-failed", None, "Send again the requests that got a final error, such as a 400.")
@flag(
    "--same-batch",
    None,
    "Go on although --url, --lines or the order of keys has changed. What is finished stays so.",
)
@batch_flags()
@json_flag
@policy_flags(*(name for name in SETTINGS if name != "nested"), base=default_settings())
def send(policy: Policy, requests: str, output: Path, as_json: bool, **flags: Any) -> None:
    """Send a file of requests once each, as fast as the server allows.

    The lines of FILE are JSON bodies to POST to --url, or requests in OpenAI's batch form. FILE
    may be - for stdin.

    Stop it in any way, and the same command goes on. A finished request is never sent again.

    Example: letup send requests.jsonl -o results.jsonl --url http://127.0.0.1:8000/v1/completions
    """
    options = SendOptions.parse(policy, **flags)
    counters, interrupted = SendCounters(EXAMPLES), False
    # Imported modules live to the end and requests form no cycles, so collect seldom.
    gc.freeze()
    gc.set_threshold(50_000)
    try:
        with display("requests") as on_progress:
            run(requests, output, options, counters, on_progress, _warn)
    except KeyboardInterrupt:
        interrupted = True
    stopped = counters.stopped + ["interrupted"] * interrupted
    if as_json:
        print_json(counters.as_dict())
    if counters.rows or not stopped:
        print_summary(counters, _wording(counters, output), stderr=as_json, finished=not stopped)
    for reason in stopped:
        print_error(f"{reason}. Run the same command to resume.")
    sys.exit(130 if interrupted else int(bool(stopped or counters.failures)))


def _warn(message: str) -> None:
    with suppress(OSError):  # a closed terminal must not cost the answers in flight
        print_error(message)


def _wording(counters: SendCounters, output: Path) -> Wording:
    hints = {**counters.hints, **{IN_DOUBT + cause: it for cause, it in counters.hints.items()}}
    hints[IN_DOUBT + of_status(503)] = _BARE_503
    return Wording(
        headline=f"{formatting.counted(counters.outcomes['succeeded'], 'answer')} saved",
        place=f" to {output}",
        nothing="Nothing to send: the input has no requests.",
        advice="\n".join(text for state, text in _ADVICE.items() if state in counters.states),
        hints=hints,
        describe=_describe,
    )


def _describe(failure: FailedLine) -> str:
    return "  ".join(filter(None, (failure.custom_id, failure.detail)))
