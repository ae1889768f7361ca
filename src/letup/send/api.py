"""`send`: the Python interface of `letup send`."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Protocol, Unpack

from letup.batch.log import log_warning
from letup.batch.signals import CTRL_C
from letup.core.http_semantics import Statuses
from letup.policy import Policy, Settings
from letup.policy.units import Duration
from letup.send.inputs.template import Body
from letup.send.options import SendOptions, default_settings
from letup.send.run import Run
from letup.send.summary import SendCounters, SendSummary

StrPath = str | os.PathLike[str]


class Frame(Protocol):
    """A `DataFrame` of pandas or polars."""

    @property
    def columns(self) -> Any: ...


def send(
    rows: StrPath | Iterable[Mapping[str, object]] | Frame,
    output: StrPath | None,
    *,
    policy: Policy | None = None,
    url: str | None = None,
    body: Body | None = None,
    method: str = "POST",
    pick: str | Mapping[str, str] | Iterable[str] = (),
    price: str | Mapping[str, float] | None = None,
    max_spend: float | None = None,
    limit: int | None = None,
    dry_run: bool = False,
    resend: str | int | Iterable[str | int] = (),
    allow_cut: bool = False,
    keep_going: bool = False,
    same_batch: bool = False,
    idempotent: bool = False,
    lines: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    quotes: bool | None = None,
    headers: Mapping[str, str] | None = None,
    allow_origin: str | Iterable[str] = (),
    cacert: StrPath | None = None,
    connections: int = SendOptions.connections,
    patience: Duration | None = "auto",
    retry_status: Statuses = (),
    throttle_status: Statuses = (),
    shard: str | tuple[int, int] | None = None,
    store: object = None,
    **settings: Unpack[Settings],
) -> SendSummary:
    """Sends a request for each row once, as fast as the server allows, and writes the results.

    It blocks until the run has ended. It uses no event loop, so it also works inside a running one,
    as in a notebook. Calling it again sends only the rows that are not finished.

    Example:
        Label the first 20 tickets, and see what the rest would cost::

            summary = send(
                "tickets.csv",
                "labelled.csv",
                url="https://api.example.com/v1/chat/completions",
                body="prompt.json",
                pick={"label": "choices.0.message.content"},
                price={"input": 0.15, "output": 0.60},
                limit=20,
            )
            print(summary.estimate.cost)

    Args:
        rows: The path of a table or of JSON Lines, an iterable of mappings, or a frame of pandas or
            polars. If neither `url` nor `body` has a `{{column}}`, each row is a body or a request.
        output: The file of results. Its ending chooses CSV, TSV, xlsx, Parquet or JSON Lines. It
            may be `None` in a dry run.
        policy: The policy for each origin. The default is the `bulk` preset with a timeout of ten
            minutes.
        url: Where the requests go. `{{column}}` fills its path or a value in its query.
        body: The JSON body, as a mapping or the path of a file. `{{column}}` fills its strings.
        method: The HTTP method.
        pick: Columns to take from each answer, such as `{"label": "choices.0.message.content"}`.
        price: What a million tokens cost, such as `{"input": 0.15, "output": 0.60}`.
        max_spend: The most that all the batch's runs may cost, in the currency of `price`. Unless
            output is free, every request must bound its answer, as with `max_tokens`.
        limit: Send only this many rows in this run, and estimate the rest.
        dry_run: Send and write nothing. Check every row, and estimate the tokens and the cost.
        resend: Finished rows to send again: `"in-doubt"`, `"failed"`, `"invalid"`, a status such as
            `500`, `"id=T-17"` or `"line=3"`.
        allow_cut: Accept an answer that was cut at `max_tokens`.
        keep_going: Go on even if the first 20 answers all fail alike.
        same_batch: Go on although `url` or `body` has changed. What is finished stays so.
        idempotent: Repeat a request whose outcome is unknown. Use it only if the server honours
            `Idempotency-Key`, or a repeat is harmless.
        lines: What the rows are if there is no template: `"bodies"` or `"requests"`.
        encoding: The file's encoding, such as `"cp1252"`, if it is not Unicode.
        sheet: The sheet to read from an xlsx workbook.
        quotes: True if a table quotes its cells as CSV does, and False if its quotes are only text.
        headers: Headers to send, as they are written.
        allow_origin: Origins other than that of `url` to which whole requests may go.
        cacert: A file or folder of certificates to trust in place of the system's.
        connections: The most requests in flight over all origins.
        patience: How long an origin may fail every request before its rows fail. `"auto"` is 60
            seconds, but an hour if the failures may be a rate limit. `None` is no limit.
        retry_status: HTTP statuses to retry besides the usual ones, such as `[404, 409]`.
        throttle_status: HTTP statuses to treat like 429, such as `503`.
        shard: Send only shard I of N, as `"2/4"` or `(2, 4)`.
        store: A file, or a Redis URL or client, in which processes share each origin's limits.
        **settings: Settings of `Policy`, such as `rate="10/s"`, that override `policy`.

    Returns:
        The counts, the cost, and a `SendFailure` for each row that has no good answer. Such a row
        raises nothing, and nor does a stop at `max_spend` or at a full disk: `stopped` says why,
        and so does a warning on the `letup` logger.

    Raises:
        ValueError: An argument, the rows, the output or its journal cannot be used.
        StoreError: `store` cannot be reached or used at the start.
        KeyboardInterrupt: After Ctrl-C, once the running requests have ended and are saved.
    """
    options = SendOptions.parse(
        (policy or Policy(**default_settings())).replace(**settings),
        url=url,
        body=body,
        method=method,
        pick=pick,
        price=price,
        max_spend=max_spend,
        limit=limit,
        dry_run=dry_run,
        resend=resend,
        allow_cut=allow_cut,
        keep_going=keep_going,
        same_batch=same_batch,
        idempotent=idempotent,
        form=lines,
        encoding=encoding,
        sheet=sheet,
        quotes=quotes,
        headers=headers,
        allow_origin=allow_origin,
        cacert=cacert,
        connections=connections,
        patience=patience,
        retry_status=retry_status,
        throttle_status=throttle_status,
        shard=shard,
        store=store,
    )
    counters = SendCounters()
    given: Any = rows
    Run(options, counters, log_warning, CTRL_C).send(
        given, None if output is None else Path(output)
    )
    for reason in counters.stopped:
        log_warning(reason)
    return counters.summary()
