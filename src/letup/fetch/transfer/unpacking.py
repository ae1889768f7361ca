"""Replaces a download that came compressed with its content, within the limits on its size."""

from math import inf

from letup.batch import errors
from letup.batch.errors import TransferError
from letup.fetch.job import DownloadJob
from letup.fetch.results import hints
from letup.fetch.transfer.transfer import TOO_LARGE, DownloadTransfer
from letup.http.codings import MAX_LAYERS, CodingError, Truncated, unpack

MAX_GROWTH = 200
"""How many times the bytes received a body may unpack to, once it is past `GROWTH_FROM` bytes."""
GROWTH_FROM = 64_000_000

_BAD_CODING = TransferError("the compressed content cannot be unpacked", hint=hints.RAW)
_GROWS_TOO_MUCH = TransferError(
    f"the content unpacks to over {MAX_GROWTH} times its size", hint=hints.GROWTH
)


def unpack_body(transfer: DownloadTransfer, max_size: float) -> TransferError | None:
    """Undoes each coding of a whole body. After an error, the caller discards the job's body."""
    job, codings = transfer.job, transfer.codings
    if len(codings) > MAX_LAYERS:
        return _BAD_CODING
    limit = max_size if max_size < inf else max(GROWTH_FROM, MAX_GROWTH * job.body.size)
    cut_short = errors.CUT if transfer.unframed else _BAD_CODING
    try:
        for coding in codings:
            name = job.file_name() if coding == codings[-1] else ""  # its format is the innermost
            if not _undo(job, coding, name, limit):
                return TOO_LARGE if max_size < inf else _GROWS_TOO_MUCH
    except CodingError as error:
        return cut_short if isinstance(error, Truncated) else _BAD_CODING
    return None


def _undo(job: DownloadJob, coding: str, name: str, limit: float) -> bool:
    """Gives the job a new body, if its own is packed. Returns False if that outgrows `limit`."""
    packed = job.body
    try:
        with open(packed.saved_path(), "rb") as file:  # noqa: PTH123
            if pieces := unpack(file, coding, name):
                job.body = packed.sibling()
                for piece in pieces:
                    if job.body.size + len(piece) > limit:
                        return False
                    job.body.add(piece)
    finally:
        if job.body is not packed:
            packed.discard()
    return True
