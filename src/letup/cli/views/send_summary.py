"""Words the end of `letup send`: the cost, the estimate for the rest, and what to do next."""

from pathlib import Path

import click

from letup import formatting
from letup.batch.counters import IN_DOUBT
from letup.batch.errors import of_status
from letup.cli.output import printable
from letup.cli.views.batch_summary import Wording
from letup.send import Estimate, SendFailure
from letup.send.answers.endings import CUT
from letup.send.costs.ledger import Ledger
from letup.send.costs.price import money
from letup.send.options import SendOptions
from letup.send.result import State
from letup.send.summary import BAD_ROW, SendCounters

_ADVICE = {
    State.REFUSED: "The same command retries what failed for now.",
    BAD_ROW: "A row that could not be sent goes on the next run, once it is corrected.",
    State.FAILED: "A corrected row is sent on the next run. --resend failed sends them unchanged.",
    State.SUCCEEDED: (
        "Invalid answers are kept, so another --pick costs no request. --resend invalid asks again."
    ),
    State.IN_DOUBT: (
        "The server may have acted on a request in doubt, so only --resend in-doubt or "
        "--idempotent sends it again."
    ),
}
_BARE_503 = (
    "If this server sends 503 only to refuse a request, as at its limit, "
    "--throttle-status 503 sends these again."
)
_CUT = "Raise max_tokens and give --resend invalid, or accept them with --allow-cut."
_SHOWN_REQUEST = 3000


def wording(counters: SendCounters, options: SendOptions, output: Path | None) -> Wording:
    hints = counters.likely_hints()
    hints |= {IN_DOUBT + cause: it for cause, it in hints.items()}
    hints |= {IN_DOUBT + of_status(503): _BARE_503, CUT: _CUT}
    figures = _used(counters.ledger) if counters.ledger else []
    if counters.estimate and counters.estimate.requests:
        figures += _estimated(counters.estimate, options, counters.ledger)
    if counters.first_request:
        figures += [
            "",
            click.style("The first request:", bold=True),
            *_request(counters.first_request),
        ]
    saved = f"{formatting.counted(counters.outcomes['succeeded'], 'answer')} saved"
    return Wording(
        headline="Dry run: nothing sent" if options.dry_run else saved,
        place="" if options.dry_run else f" to {output}",
        nothing="Nothing to send: the input has no requests.",
        advice="\n".join(text for state, text in _ADVICE.items() if state in counters.states),
        hints=hints,
        describe=_describe,
        figures=figures,
    )


def _used(ledger: Ledger) -> list[str]:
    tokens = ledger.tokens
    if not (any(tokens) or ledger.cost):
        return []
    line = f"Used so far: {tokens.input:,} input and {tokens.output:,} output tokens"
    if ledger.price:
        line += f", cost {money(ledger.cost)}"
    if ledger.price and ledger.unreported_cost:
        line += f" ({money(ledger.unreported_cost)} for requests in doubt or with no usage)"
    return [line]


def _estimated(estimate: Estimate, options: SendOptions, ledger: Ledger | None) -> list[str]:
    requests, output = formatting.counted(estimate.requests, "request"), estimate.output_tokens
    parts = []
    if estimate.input_tokens or output:
        bound = "at most " if options.dry_run else ""
        of_output = f" and {bound}{output:,} output" if output is not None else ""
        parts.append(f"about {estimate.input_tokens:,} input{of_output} tokens")
    if estimate.cost is not None:
        bound = "at least" if output is None else "up to about" if options.dry_run else "about"
        parts.append(f"cost {bound} {money(estimate.cost)}")
    if estimate.seconds is not None:
        parts.append(f"{formatting.clock_time(max(estimate.seconds, 1))} at the limits seen so far")
    subject = f"To send: {requests}" if options.dry_run else f"The rest: {requests}"
    lines = [click.style(", ".join([subject, *parts]), bold=True)]
    if output is None and estimate.cost is not None:
        lines.append("With no max_tokens the output is unknown. --limit 20 measures it.")
    cap = options.max_spend
    if cap is not None and ledger and ledger.cost + (estimate.cost or 0) > cap:
        total = money(ledger.cost + (estimate.cost or 0))
        lines.append(
            click.style(f"That makes {total} in all, which is above --max-spend.", "yellow")
        )
    return lines


def _request(text: str) -> list[str]:
    lines = [f"  {printable(it)}".rstrip() for it in text[:_SHOWN_REQUEST].split("\n")]
    more = len(text) - _SHOWN_REQUEST
    return lines + [click.style(f"  and {more:,} more characters", dim=True)] * (more > 0)


def _describe(failure: SendFailure) -> str:
    return "  ".join(filter(None, (failure.id, failure.detail)))
