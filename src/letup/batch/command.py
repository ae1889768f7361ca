"""What the batch engine asks of a command, such as `fetch` or `send`."""

from collections.abc import Iterable
from typing import NamedTuple, Protocol, TypeVar

import pycurl

from letup.batch.curl import AnyTransfer
from letup.batch.errors import TransferError
from letup.batch.row import AnyRow
from letup.batch.scheduling.job import BatchJob
from letup.core.verdict import Verdict

JobIn = TypeVar("JobIn", bound=BatchJob, contravariant=True)


class Done(NamedTuple):
    """The job needs no more requests, and the command has recorded how it ended."""

    verdict: Verdict


class Again(NamedTuple):
    """The job needs another request at once, as after a redirect. That is not a retry."""

    verdict: Verdict


NextStep = Done | Again | TransferError
"""What follows a request. After an error, the policy decides whether the job is retried."""


class Running(Protocol[AnyTransfer]):
    """What a command may do to the run. Setting `draining` starts no more requests."""

    draining: bool

    @property
    def transfers(self) -> dict[pycurl.Curl, AnyTransfer]:
        """The transfers in flight."""

    def stop(self, curl: pycurl.Curl, step: NextStep) -> None:
        """Ends a transfer early, and has its job take this step."""

    def break_off(self, curl: pycurl.Curl, error: TransferError) -> None:
        """Ends a transfer early, as if the network had failed with this error."""


class Command(Protocol[AnyRow, JobIn, AnyTransfer]):
    """Makes each request, reads each response, and saves the results."""

    def admit(self, rows: list[AnyRow]) -> Iterable[AnyRow]:
        """Those of the new rows that need a request."""

    def prepare(self, curl: pycurl.Curl, job: JobIn) -> AnyTransfer:
        """Sets the URL, method, headers and body on a handle, which may have been used before."""

    def finished(self, transfer: AnyTransfer, error: TransferError | None, now: float) -> NextStep:
        """Reads a transfer that has ended. `error` is its network error, if it had one."""

    def interrupted(self, transfer: AnyTransfer, now: float) -> NextStep:
        """Reads a transfer that was stopped because the run ends."""

    def retrying(self, job: JobIn, *, own_failure: bool) -> None:
        """Prepares a job for its retry. `own_failure` is false after throttling or in an outage."""

    def failed(self, job: JobIn, cause: str) -> None:
        """Records that a job gets no further request."""

    def commit(self, run: Running[AnyTransfer], *, last: bool) -> float:
        """Saves what is due, before any prepared request is sent. Returns when more will be due."""

    def tick(self, run: Running[AnyTransfer], now: float) -> None:
        """Looks at the transfers in flight, ten times a second."""
