"""Refuses a run whose URL, method or body differs from that of the answers in its journal."""

import re
import sqlite3
from collections.abc import Callable

from letup.batch.urls import address
from letup.errors import InputError
from letup.send.options import SendOptions
from letup.tables.columns import name_key

WRONG_URL_STATUSES = (301, 307, 308, 404, 405)
ACTED_ON = "state IN ('succeeded', 'in doubt')"
"""The condition for a request that a server has acted on, or may have."""
HOW_TO_GO_ON = (
    "Give -o a new name to send every request, or --same-batch to keep the finished ones finished"
)
SEND_AGAIN = "UPDATE requests SET state = 'refused' WHERE state = 'failed'"

_SEND_CORRECTED = (
    "UPDATE requests SET state = 'refused', generation = generation + 1 WHERE state = 'failed'"
)
_ANY_ACTED_ON = f"SELECT 1 FROM requests WHERE {ACTED_ON} UNION ALL SELECT 1 FROM replaced LIMIT 1"
# Only names that are sure to be credentials, since a change in any other may change the answers.
_CREDENTIAL_PARAMETER = re.compile(
    r"(?:(?:api|access|auth|app|client|private|subscription)[-_]?)?(?:key|token|secret)"
    r"|password|sig|signature",
    re.IGNORECASE,
)


def record_purpose(
    db: sqlite3.Connection,
    name: str,
    options: SendOptions,
    form: str | None,
    digest: Callable[[str | None], bytes],
) -> None:
    """Records the run's URL, method and body, and the `form` of its input if that has any rows.

    What failed is sent again after a change that may mend it. `name` is the journal's.

    Raises:
        InputError: One has changed since a server acted, and the user has not allowed that.
    """
    target = options.url and _without_credentials(options.url)
    url = digest(target if options.method == "POST" else f"{options.method} {target}")
    body = options.body and digest(options.body.identity)
    columns = digest(ascii(list(map(name_key, options.columns)))) if options.columns else None
    old = db.execute("SELECT url_digest, form, body_digest, columns_digest FROM batch").fetchone()
    old_url, old_form, old_body, old_columns = old
    # Format 1 has the digest of the URL as it was written.
    same_urls = (digest(options.url), digest(None)) if options.method == "POST" else ()
    new_url = old_url not in (None, url, *same_urls)
    new_form = None not in (form, old_form) and form != old_form
    if db.execute(_ANY_ACTED_ON).fetchall():
        if columns != old_columns:
            raise InputError(
                f"{name} was made for requests from other columns, so no row would count as "
                "finished. Give -o a new name to send every request"
            )
        if (new_url or new_form) and not options.same_batch:
            made_for = "another --url or --method" if new_url else f"--lines {old_form}"
            raise InputError(f"{name} was made for {made_for}. {HOW_TO_GO_ON}")
        if body != old_body and not (options.same_batch or options.resend):
            raise InputError(
                f"{name} was made for another --body. {HOW_TO_GO_ON}, or --resend to choose those "
                "that get the new body too"
            )
    if new_form or body != old_body:
        db.execute(_SEND_CORRECTED)
    elif new_url:
        db.execute(f"{SEND_AGAIN} AND status IN {WRONG_URL_STATUSES}")
    db.execute(
        "UPDATE batch SET url_digest = ?, form = ?, body_digest = ?, columns_digest = ?",
        (url, form or old_form, body, columns),
    )
    if body != old_body:  # rows that an unfinished --resend has sent may be chosen for this body
        db.execute("UPDATE batch SET resend = NULL")


def _without_credentials(url: str) -> str:
    """The URL without its login and its keys, which may be renewed between runs."""
    base, _, query = address(url).url.partition("?")
    parameters = filter(None, query.split("&"))
    kept = [it for it in parameters if not _CREDENTIAL_PARAMETER.fullmatch(it.partition("=")[0])]
    return f"{base}?{'&'.join(kept)}" if kept else base
