"""Keeps the credentials that name no host from going to origins that the user did not choose.

Those are the secret headers, and the default login of a netrc file. With `--allow-origin` they go
to the origins that it names. Without it they go to the list's origin, and it may have only one.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress

from letup.batch.headers import is_credential
from letup.batch.options import BatchOptions
from letup.batch.urls import BadRow, address
from letup.errors import InputError
from letup.fetch.inputs.netrc import Netrc
from letup.fetch.inputs.sources import Rows
from letup.fetch.inputs.spec import DownloadSpec

_SHOWN_ORIGINS = 5


def gets_credentials(options: BatchOptions, origin: str, listed_origin: str) -> bool:
    """Whether a request to `origin` carries them. Its row's URL is at `listed_origin`."""
    return origin in options.allow_origin if options.allow_origin else origin == listed_origin


def one_origin_credential(options: BatchOptions) -> str | None:
    """Describes a credential that limits the list to one origin, if the run has any."""
    if options.allow_origin:
        return None
    for name, value in options.headers.items():
        if value and is_credential(name):
            return f"the {name} header"
    netrc = Netrc()
    return f"the default login in {netrc.path}" if netrc.has_default else None


def check_origins(rows: Rows, options: BatchOptions) -> None:
    """Reads a finite list before any request, if it must have one origin. Raises `InputError`."""
    if (credential := one_origin_credential(options)) is None:
        return
    origins: dict[str, None] = {}
    for _, row in rows:
        with suppress(BadRow):
            if row.problem is None:
                origins[address(row.url).origin] = None
        if len(origins) > _SHOWN_ORIGINS:
            break
    if len(origins) > 1:
        raise _several_origins(credential, list(origins))


def of_one_origin(specs: Iterable[DownloadSpec], credential: str) -> Iterator[DownloadSpec]:
    """Yields the rows of a list as it is read, and raises `InputError` at a second origin."""
    first = ""
    for spec in specs:
        first = first or spec.origin
        if spec.origin not in ("", first):
            raise _several_origins(credential, [first, spec.origin])
        yield spec


def _several_origins(credential: str, origins: list[str]) -> InputError:
    shown = ", ".join(origins[:_SHOWN_ORIGINS]) + " and more" * (len(origins) > _SHOWN_ORIGINS)
    return InputError(
        f"{credential} may be a secret, and the list has several origins ({shown}): "
        "name those that may get it with --allow-origin ORIGIN, and the rest are fetched without it"
    )
