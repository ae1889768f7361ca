"""A dry run: it works on a copy of the journal, and only shows the first request."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from letup.batch.headers import is_credential
from letup.redaction import REDACTED, Secrets, without_login
from letup.send.options import SendOptions
from letup.send.request import Request


@contextmanager
def copy_of(journal: Path | None) -> Iterator[Path]:
    """Copies a journal's files, if there are any, to a temporary folder."""
    with TemporaryDirectory() as folder:
        copy = Path(folder, journal.name if journal else "journal")
        for ending in ("", "-wal", "-reserve", "-new") if journal else ():
            with suppress(FileNotFoundError):
                shutil.copyfile(f"{journal}{ending}", f"{copy}{ending}")
        yield copy


def request_text(request: Request, options: SendOptions) -> str:
    """The request as a person reads it, without its credentials."""
    url = Secrets.of_request({}, options.url or request.url).hide_in_text(
        without_login(request.url)
    )
    headers = (f"{k}: {REDACTED if is_credential(k) else v}" for k, v in options.headers.items())
    body = ["", request.body.decode()] if request.body else []
    return "\n".join([f"{request.method} {url}", *headers, *body])
