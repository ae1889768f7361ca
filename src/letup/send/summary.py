"""The outcome of each row, and the totals of a run."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

from letup.batch.counters import BatchCounters
from letup.core.limits.limit import Amounts
from letup.send.costs.forecast import AnswerSample, Estimate, RequestTotals
from letup.send.costs.ledger import Ledger
from letup.send.costs.price import money

HOW_TO_RESUME = "Run the same command to resume"
WRONG_URL = "If --url is wrong, correct it, and the next run sends these again."
BAD_ROW = "bad row"
"""Stands for the state of a row that cannot be sent."""


@dataclass(frozen=True, slots=True)
class SendFailure:
    """A row that has no good answer.

    Attributes:
        kind: `"failed"`, `"invalid"` or `"in-doubt"`, as `resend` takes them.
        cause: Why, such as `"HTTP 400 Bad Request"`. The wording may change.
        detail: The server's or the parser's own message, if there is one.
        status: The last HTTP status, or `None` if there was no response.
        source: The input's path, `"stdin"`, or `"rows"` for an iterable or a frame.
        line: The row's line in the file, or its position, counted from 1.
        id: The line's `custom_id`, or the row's cell in the column `id`, or else in the first.

    Example:
        Collect the rows that someone must look at::

            unsure = [it.id for it in summary.failures if it.kind == "in-doubt"]
    """

    kind: str
    cause: str
    detail: str
    status: int | None
    source: str
    line: int
    id: str | None


@dataclass(frozen=True)
class SendSummary:
    """The result of `send`. Every row is counted as succeeded, skipped, failed, in doubt or left.

    Attributes:
        succeeded: Good answers that this run saved.
        skipped: Rows that have a good answer from an earlier run.
        failed: Rows that cannot be sent, or got an error or an invalid answer.
        invalid: Those of the failed rows whose answer was cut or filtered, or lacks a pick.
        in_doubt: Rows that have no answer, although the server may have acted on them.
        left: Rows that are still to be sent.
        requests: HTTP requests made, including retries.
        throttled: Requests that a server throttled, or that failed because we overloaded it.
        bytes: Bytes of responses received.
        seconds: How long the requests took.
        input_tokens: What the answers of all the batch's runs have reported.
        output_tokens: The same for output.
        cost: The cost of all the batch's runs, with each request in doubt charged in full. It is
            `None` if no price was given.
        estimate: What the rest will take, after a dry run, a `limit` or a stop at `max_spend`.
        stopped: A message for each reason that the run stopped early, and if it passed `max_spend`.
        limits: The limit found for each origin that showed one, such as `"8 at once"`.
        limit_flags: The command's flags that would state each of those limits.
        first_request: In a dry run, the first request as text, without its credentials.
        failures: A `SendFailure` for each row that failed or is in doubt.
        hints: For each cause of failure that a setting would help with, a sentence that names it.

    Example:
        Stop a script unless every row has a good answer::

            summary = send("tickets.csv", "labelled.csv", url=api, body="prompt.json")
            if summary.failures or summary.left:
                raise SystemExit(f"not finished: {summary}")
    """

    succeeded: int
    skipped: int
    failed: int
    invalid: int
    in_doubt: int
    left: int
    requests: int
    throttled: int
    bytes: int
    seconds: float
    input_tokens: int
    output_tokens: int
    cost: float | None
    estimate: Estimate | None
    stopped: tuple[str, ...]
    limits: Mapping[str, str] = field(compare=False)
    limit_flags: Mapping[str, str] = field(repr=False, compare=False)
    first_request: str | None = field(repr=False)
    failures: tuple[SendFailure, ...] = field(repr=False)
    hints: Mapping[str, str] = field(repr=False, compare=False)

    def as_dict(self) -> dict[str, Any]:
        """Returns the figures, as `letup send --json` prints them."""
        figures = {k: v for k, v in vars(self).items() if k not in ("failures", "hints")}
        return figures | {"estimate": self.estimate and asdict(self.estimate)}


class SendCounters(BatchCounters[SendFailure]):
    """The counts of a run in progress.

    Attributes:
        states: The states of the lines that did not succeed.
        to_send: The requests that were still to be sent when it began.
    """

    def __init__(self, examples: int | None = None) -> None:
        super().__init__(("succeeded", "skipped", "failed", "in doubt"), examples)
        self.invalid = 0
        self.states: set[str] = set()
        self.stopped: list[str] = []
        self.sample, self.to_send = AnswerSample(), RequestTotals(0, 0, 0, 0)
        self.ledger: Ledger | None = None
        self.estimate: Estimate | None = None
        self.first_request: str | None = None

    def figures(self) -> list[str]:
        if self.ledger is None:
            return []
        tokens = sum(self.ledger.tokens)
        cost = [f"cost {money(self.ledger.cost)}"] if self.ledger.price else []
        return [f"{tokens:,} tokens"] * bool(tokens) + cost

    def amounts_each(self) -> Amounts:
        return self.sample.amounts_each(self.to_send)

    def likely_hints(self) -> dict[str, str]:
        """The hints, without that of a wrong URL if the URL has given answers."""
        answered = self.outcomes["succeeded"] or self.outcomes["skipped"] or self.invalid
        return {cause: it for cause, it in self.hints.items() if not (answered and it == WRONG_URL)}

    def summary(self) -> SendSummary:
        ledger = self.ledger
        return SendSummary(
            succeeded=self.outcomes["succeeded"],
            skipped=self.outcomes["skipped"],
            failed=self.outcomes["failed"],
            invalid=self.invalid,
            in_doubt=self.outcomes["in doubt"],
            left=self.rows - self.ended,
            requests=self.requests,
            throttled=self.throttled,
            bytes=self.bytes,
            seconds=round(self.seconds, 3),
            input_tokens=ledger.tokens.input if ledger else 0,
            output_tokens=ledger.tokens.output if ledger else 0,
            cost=ledger.cost if ledger and ledger.price else None,
            estimate=self.estimate,
            stopped=tuple(self.stopped),
            limits=dict(self.limits),
            limit_flags=dict(self.limit_flags),
            first_request=self.first_request,
            failures=tuple(self.failures),
            hints=self.likely_hints(),
        )
