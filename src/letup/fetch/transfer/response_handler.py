"""Decides what follows a transfer: the file is complete, needs another request, or has failed."""

from weakref import WeakKeyDictionary

from letup.batch import errors
from letup.batch.command import Again, Done, NextStep
from letup.batch.errors import TransferError
from letup.batch.scheduling.origin import Origin
from letup.batch.urls import address, resolve
from letup.core.http_semantics import TRANSIENT_STATUSES
from letup.core.verdict import (
    NOT_A_LIMIT,
    FailureVerdict,
    Success,
    Throttled,
    Transient,
    Verdict,
    amended,
)
from letup.fetch.content import ANY
from letup.fetch.job import DownloadJob
from letup.fetch.kinds import Content
from letup.fetch.options import FetchOptions
from letup.fetch.outcome import RowResult
from letup.fetch.results import hints
from letup.fetch.results.recorder import ResultRecorder
from letup.fetch.results.summary import FetchCounters
from letup.fetch.storage.folder import Folder
from letup.fetch.storage.headers import media_type
from letup.fetch.storage.partial_file import DISK_ERRORS, write_failure
from letup.fetch.storage.ranges import version_of
from letup.fetch.transfer.forbidden import ForbiddenDetector
from letup.fetch.transfer.transfer import SAMPLE_SIZE, DownloadTransfer
from letup.fetch.transfer.unpacking import unpack_body
from letup.http.statuses import classify_response

MAX_REDIRECTS = 20
MIN_PROGRESS = 4096
"""A broken transfer that keeps this many new bytes resets the file's count of retries."""

_REDIRECTS = (301, 302, 303, 307, 308)
_EXPIRED = (400, 401, 403, 410)
_FRESH_REDIRECT = 10.0  # seconds; the signed target of an older redirect may have expired
_COPIES_DIFFER = TransferError(
    "the server states no length, and its copies of the file differ in size",
    NOT_A_LIMIT,
    hint=hints.UNFRAMED,
)


class DownloadHandler:
    """Reads each transfer that has ended, and says what its job does next."""

    def __init__(
        self,
        options: FetchOptions,
        folder: Folder,
        recorder: ResultRecorder,
        counters: FetchCounters,
    ) -> None:
        self._options = options
        self._forbidden = WeakKeyDictionary[Origin, ForbiddenDetector]()
        self._recorder, self._suspects = recorder, counters.throttling_403
        self._folder, self._checks_content = folder, ANY not in options.expect
        self._retried = TRANSIENT_STATUSES | options.retry_status

    def handle(
        self, transfer: DownloadTransfer, error: TransferError | None, now: float
    ) -> NextStep:
        """Handles a transfer that has ended. `error` is its network error, if it had one."""
        job, status = transfer.job, transfer.status
        if job.was_stopped:
            # Once is a stale connection. After that, the server may need it, as to leave HTTP/2.
            if job.resent:
                job.pay_for(job.sends)
            job.resent = True
            return Again(None)
        verdict = self._classify(job, status, transfer.headers) if status else None
        try:
            if transfer.abort_reason is not None:
                return self._handle_abort(transfer, verdict)
            if transfer.is_file:
                return self._handle_body(transfer, error, verdict)
            if verdict is not None:  # the status decides, even if its body was cut short
                return self._handle_status(transfer, verdict, now)
            return error or errors.CUT
        except DISK_ERRORS as disk_error:
            job.body.close()  # on a full disk the run ends here, and the part stays for the next
            error = TransferError(write_failure(disk_error), verdict)
            job.body.discard()
            return error

    def _classify(
        self, job: DownloadJob, status: int, headers: dict[str, str]
    ) -> FailureVerdict | Success:
        origin, suspects = job.origin, self._suspects
        if status in self._options.throttle_status:
            return classify_response(429, headers)
        if (detector := self._forbidden.get(origin)) is None:
            detector = self._forbidden[origin] = ForbiddenDetector()
        if detector.record(job.call.started, status, job.url):
            suspects.add(origin.name)
        else:
            suspects.discard(origin.name)
        return classify_response(status, headers, statuses=self._retried)

    def _handle_abort(self, transfer: DownloadTransfer, verdict: Verdict) -> NextStep:
        job, reason = transfer.job, transfer.abort_reason
        if isinstance(reason, Exception):
            raise reason
        job.body.discard()
        if isinstance(reason, TransferError):
            return reason._replace(verdict=reason.verdict or verdict)
        if not transfer.offset:
            return TransferError("the server sent a piece that was not asked for", verdict)
        return Again(verdict)

    def _handle_body(
        self, transfer: DownloadTransfer, error: TransferError | None, verdict: Verdict
    ) -> NextStep:
        job, body = transfer.job, transfer.job.body
        if isinstance(verdict, Throttled):  # as MediaWiki sends with a 200
            body.discard()
            return TransferError("the server asked for fewer requests", verdict)
        if error is not None or body.total not in (None, body.size):
            if body.size > (body.total or body.size):
                body.discard()
            body.suspend()
            if body.size < job.most_received + MIN_PROGRESS:
                return error or errors.CUT
            job.most_received = body.size
            job.call.reset()
            if error is None:  # the server sends one range at a time
                return Again(verdict)
            if isinstance(error.verdict, FailureVerdict):  # a server that delivers is not down
                return error._replace(verdict=amended(error.verdict, isolated=True))
            return error
        packed = body
        if transfer.codings and (error := unpack_body(transfer, self._options.max_size)):
            job.body.discard()
            return error._replace(verdict=error.verdict or verdict)
        body = job.body
        if (unmatched := body.finish()) is None:
            unframed = body is packed and transfer.unframed  # compressed data shows where it ends
            body.version = version_of(job.headers, job.url, unframed=unframed)
            return self._handle_file(job, verdict)
        body.discard()
        if transfer.status != 206 or not transfer.offset or job.restarted:
            hint = hints.RAW if "content-encoding" in job.headers else hints.CHECKSUM
            return TransferError(f"the content does not match its {unmatched}", verdict, hint=hint)
        job.restarted, job.most_received = True, 0
        return Again(verdict)  # the part that was resumed may be the damaged one

    def _handle_file(self, job: DownloadJob, verdict: Verdict) -> NextStep:
        """Checks a body that has come to its end, and queues it to be published."""
        body = job.body
        fault = self._recorder.content_fault(job)
        if result := RowResult("failed", fault) if fault else self._folder.compare_body(body):
            body.discard()
            return self._handle_result(job, result, verdict)
        if body.version.unframed and not job.spec.checksums and self._checks_content:
            # Its format may show that it is whole. If not, a second copy must be just as long.
            whole, size, longest = (
                Content.of_file(body.saved_path()).is_whole(),
                body.size,
                job.longest_copy,
            )
            if whole is False or not (whole or size == longest):
                body.discard()
                job.longest_copy = max(size, longest or 0)
                if whole is False:
                    return errors.CUT._replace(hint=hints.UNFRAMED)
                if longest is not None:
                    return _COPIES_DIFFER
                return Again(verdict)
        self._recorder.completed(job)
        return Done(verdict)

    def _handle_sample(
        self, transfer: DownloadTransfer, sample: bytes, verdict: Verdict
    ) -> NextStep:
        job, span = transfer.job, transfer.span
        job.sampling = False
        if span and span.total and len(sample) >= min(span.end - span.start, SAMPLE_SIZE):
            kind = media_type(transfer.headers.get("content-type", ""))
            if result := self._folder.compare_sample(
                job.spec, span.start, sample, span.total, kind
            ):
                return self._handle_result(job, result, verdict)
        return Again(verdict)

    def _handle_result(self, job: DownloadJob, result: RowResult, verdict: Verdict) -> NextStep:
        """Ends a job that brings no new file."""
        if result.outcome == "failed":
            cause = result.cause or ""
            return TransferError(cause, verdict, hint=hints.for_content(cause))
        self._recorder.skipped(job, result)
        return Done(verdict)

    def _handle_status(
        self, transfer: DownloadTransfer, verdict: FailureVerdict | Success, now: float
    ) -> NextStep:
        job, status = transfer.job, transfer.status
        cause = errors.of_status(status)
        if not job.body.size:
            job.headers = transfer.headers
        if isinstance(verdict, FailureVerdict):
            if isinstance(verdict, Transient) and status < 500 and status not in TRANSIENT_STATUSES:
                job.origin.patience.record_response(now)  # a 404 that is retried is still no outage
            return TransferError(cause, verdict)
        if status in _REDIRECTS and "location" in transfer.headers:
            return self._follow(job, transfer.headers["location"], verdict, now)
        if transfer.sample is not None:
            return self._handle_sample(transfer, transfer.sample, verdict)
        if status == 304 and job.spec.stored and transfer.request_lines and not transfer.offset:
            return self._handle_result(job, self._folder.unchanged(job.spec), verdict)
        challenge = transfer.headers.get("www-authenticate", "").lower()
        if status == 401 and "digest " in challenge and not job.digest_login:
            job.digest_login = True
            job.pay_for(2)  # libcurl asks for a challenge of its own
            return Again(verdict)
        stale = job.redirects and job.call.started > job.redirected_at + _FRESH_REDIRECT
        if status in _EXPIRED and stale:
            return TransferError(cause, NOT_A_LIMIT)
        # A status of the retried set gets here if the server's x-should-retry header said no.
        hint = None if status in self._retried else hints.for_status(status)
        options, origin = self._options, job.origin.name
        if status in (401, 403) and options.allow_origin and origin not in options.allow_origin:
            hint = hints.for_withheld_credentials(origin)
        return TransferError(cause, verdict, hint=hint)

    def _follow(self, job: DownloadJob, location: str, verdict: Success, now: float) -> NextStep:
        if job.redirects == MAX_REDIRECTS:
            return TransferError(f"more than {MAX_REDIRECTS} redirects", verdict)
        try:
            written = location.encode("latin-1").decode(errors="surrogateescape")
            job.url, origin, login, _ = address(resolve(job.url, written))
        except ValueError:
            return TransferError(
                "redirected to something that is not an http or https URL", verdict
            )
        if login or origin != job.origin.name:
            job.login = login or (job.spec.login if origin == job.home.name else "")
            job.digest_login = False
        job.redirects += 1
        job.redirected_at, job.target = now, origin
        return Again(verdict)
