"""Decides what follows a transfer: the file is complete, needs another request, or has failed."""

from math import inf

from letup.batch import errors
from letup.batch.errors import TransferError
from letup.batch.retries import RetryHandler
from letup.batch.scheduling.scheduler import Scheduler
from letup.batch.urls import address, resolve
from letup.core.http_semantics import TRANSIENT_STATUSES
from letup.core.limits.limit import FIRST
from letup.core.verdict import TRANSIENT, Failure, Success, Throttled, Transient, Verdict
from letup.fetch.content import ANY
from letup.fetch.inputs.sources import Warn
from letup.fetch.inputs.spec import DownloadSpec
from letup.fetch.job import Job
from letup.fetch.kinds import Content
from letup.fetch.options import Options
from letup.fetch.outcome import Result
from letup.fetch.results import hints
from letup.fetch.results.recorder import ResultRecorder
from letup.fetch.results.summary import RunCounters
from letup.fetch.storage.folder import Folder
from letup.fetch.storage.headers import media_type
from letup.fetch.storage.partial_file import DISK_ERRORS, write_failure
from letup.fetch.storage.ranges import version_of
from letup.fetch.transfer.transfer import SAMPLE_SIZE, Transfer
from letup.http.statuses import classify_response

MAX_REDIRECTS = 20
MIN_PROGRESS = 4096
"""A broken transfer that keeps this many new bytes resets the file's count of retries."""

_REDIRECTS = (301, 302, 303, 307, 308)
_EXPIRED = (400, 401, 403, 410)
_FRESH_REDIRECT = 10.0  # seconds; the signed target of an older redirect may have expired
_COPIES_DIFFER = TransferError(
    "the server states no length, and its copies of the file differ in size",
    TRANSIENT,
    hint=hints.UNFRAMED,
)


class ResponseHandler(RetryHandler[Job]):
    """Releases each transfer's permit, and completes, requeues or fails its job."""

    def __init__(
        self,
        options: Options,
        scheduler: Scheduler[DownloadSpec, Job],
        folder: Folder,
        recorder: ResultRecorder,
        counters: RunCounters,
        warn: Warn,
    ) -> None:
        super().__init__(options, scheduler, counters, warn)
        self._recorder, self._suspects = recorder, counters.throttling_403
        self._folder, self._checks_content = folder, ANY not in options.expect
        self._retried = TRANSIENT_STATUSES | options.retry_status

    def handle(self, transfer: Transfer, error: TransferError | None, now: float) -> None:
        """Handles a transfer that has ended. `error` is its network error, if it had one."""
        job = transfer.job
        status = job.status = transfer.status or None
        verdict = self._classify(job, status, transfer.headers) if status else None
        if not transfer.is_file and (
            status or (error and not error.verdict and not error.of_proxy)
        ):
            self._scheduler.record_answer(job, now)  # even a bad certificate shows a live host
        try:
            if error is None:
                transfer.end_body()
            if transfer.abort_reason is not None:
                error = self._handle_abort(transfer, verdict, now)
            elif transfer.is_file:
                error = self._handle_body(transfer, error, verdict, now)
            elif verdict is not None:  # the status decides, even if its body was cut short
                error = self._handle_status(transfer, verdict, now)
            else:
                error = error or errors.CUT
        except DISK_ERRORS as disk_error:
            job.body.close()  # on a full disk the run ends here, and the part stays for the next
            error = TransferError(write_failure(disk_error), verdict)
            job.body.discard()
        if error is not None:
            self._retry_or_fail(job, error, now)

    def handle_preemption(self, job: Job, now: float) -> None:
        """Requeues a job whose request was stopped to free its connection."""
        self._request_again(job, None, now)

    def _classify(self, job: Job, status: int, headers: dict[str, str]) -> Failure | Success:
        origin, suspects = job.origin, self._suspects
        if status in self._options.throttle_status:
            return classify_response(429, headers)
        if origin.forbidden.record(job.call.started, status, job.url):
            suspects.add(origin.name)
        else:
            suspects.discard(origin.name)
        return classify_response(status, headers, statuses=self._retried)

    # Each `_handle` method returns an error, or `None` once it has completed or requeued the job.

    def _handle_abort(
        self, transfer: Transfer, verdict: Verdict, now: float
    ) -> TransferError | None:
        job, reason = transfer.job, transfer.abort_reason
        if isinstance(reason, Exception):
            raise reason
        job.body.discard()
        if isinstance(reason, TransferError):
            return reason._replace(verdict=reason.verdict or verdict)
        if not transfer.offset:
            return TransferError("the server sent a piece that was not asked for", verdict)
        self._request_again(job, verdict, now)
        return None

    def _handle_body(
        self, transfer: Transfer, error: TransferError | None, verdict: Verdict, now: float
    ) -> TransferError | None:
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
            job.most_received, job.responses_at_failure = body.size, None
            job.call.reset()
            if error is None:  # the server sends the file one range at a time
                self._request_again(job, verdict, now)
            return error
        if (unmatched := body.finish()) is None:
            if job.origin.health.since < inf:  # other requests have failed since the headers came
                job.origin.health.record_response(now)
            body.version = version_of(job.headers, job.url, unframed=transfer.unframed)
            return self._handle_file(job, verdict, now)
        body.discard()
        if transfer.status != 206 or not transfer.offset or job.restarted:
            hint = hints.RAW if "content-encoding" in job.headers else hints.CHECKSUM
            return TransferError(f"the content does not match its {unmatched}", verdict, hint=hint)
        job.restarted, job.most_received = True, 0
        self._request_again(job, verdict, now)  # the part that was resumed may be the damaged one
        return None

    def _handle_file(self, job: Job, verdict: Verdict, now: float) -> TransferError | None:
        """Checks a body that has come to its end, and queues it to be published."""
        body = job.body
        fault = self._recorder.content_fault(job)
        if result := Result("failed", fault) if fault else self._folder.compare_body(body):
            body.discard()
            return self._handle_result(job, result, verdict, now)
        path = body.saved_path()
        if body.version.unframed and not job.spec.checksums and self._checks_content:
            # Its format may show that it is whole. If not, a second copy must be just as long.
            whole, size, longest = Content.of_file(path).is_whole(), body.size, job.longest_copy
            if whole is False or not (whole or size == longest):
                body.discard()
                job.longest_copy = max(size, longest or 0)
                if whole is False:
                    return errors.CUT._replace(hint=hints.UNFRAMED)
                if longest is not None:
                    return _COPIES_DIFFER
                self._request_again(job, verdict, now)
                return None
        self._scheduler.release(job, verdict, now)
        self._scheduler.end(job)
        self._recorder.completed(job)
        return None

    def _handle_sample(
        self, transfer: Transfer, sample: bytes, verdict: Verdict, now: float
    ) -> TransferError | None:
        job, span = transfer.job, transfer.span
        job.sampling = False
        if span and span.total and len(sample) >= min(span.end - span.start, SAMPLE_SIZE):
            kind = media_type(transfer.headers.get("content-type", ""))
            if result := self._folder.compare_sample(
                job.spec, span.start, sample, span.total, kind
            ):
                return self._handle_result(job, result, verdict, now)
        self._request_again(job, verdict, now)
        return None

    def _handle_result(
        self, job: Job, result: Result, verdict: Verdict, now: float
    ) -> TransferError | None:
        """Ends a job that brings no new file."""
        if result.outcome == "failed":
            cause = result.cause or ""
            return TransferError(cause, verdict, hint=hints.for_content(cause))
        self._scheduler.release(job, verdict, now)
        self._scheduler.end(job)
        self._recorder.skipped(job, result)
        return None

    def _handle_status(
        self, transfer: Transfer, verdict: Failure | Success, now: float
    ) -> TransferError | None:
        job, status = transfer.job, transfer.status
        cause = errors.of_status(status)
        if not job.body.size:
            job.headers = transfer.headers
        if isinstance(verdict, Failure):
            if isinstance(verdict, Transient) and status < 500 and status not in TRANSIENT_STATUSES:
                job.origin.health.record_response(now)  # a 404 that is retried is still no outage
            return TransferError(cause, verdict)
        job.origin.health.record_response(now)
        if status in _REDIRECTS and "location" in transfer.headers:
            return self._follow(job, transfer.headers["location"], verdict, now)
        if transfer.sample is not None:
            return self._handle_sample(transfer, transfer.sample, verdict, now)
        if status == 304 and job.spec.stored and transfer.request_lines and not transfer.offset:
            return self._handle_result(job, self._folder.unchanged(job.spec), verdict, now)
        challenge = transfer.headers.get("www-authenticate", "").lower()
        if status == 401 and "digest " in challenge and not job.digest_login:
            job.digest_login = True
            self._request_again(job, verdict, now)
            return None
        stale = job.redirects and job.call.started > job.redirected_at + _FRESH_REDIRECT
        if status in _EXPIRED and stale:
            return TransferError(cause, TRANSIENT)
        # A status of the retried set gets here if the server's x-should-retry header said no.
        hint = None if status in self._retried else hints.for_status(status)
        options, origin = self._options, job.origin.name
        if status in (401, 403) and options.allow_origin and origin not in options.allow_origin:
            hint = hints.for_withheld_credentials(origin)
        return TransferError(cause, verdict, hint=hint)

    def _follow(
        self, job: Job, location: str, verdict: Success, now: float
    ) -> TransferError | None:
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
        job.redirected_at = now
        self._request_again(job, verdict, now)
        self._scheduler.move(job, origin)
        return None

    def _request_again(self, job: Job, verdict: Verdict, now: float) -> None:
        """Queues another request at once. It is not a retry, since nothing failed."""
        self._scheduler.release(job, verdict, now)
        job.call.demand = FIRST
        self._scheduler.requeue(job, now)

    def _before_retry(self, job: Job, *, own_failure: bool) -> None:
        if job.redirects and own_failure:
            # The listed URL may redirect to somewhere better this time.
            job.url, job.login, job.redirects = job.spec.url, job.spec.login, 0
            job.digest_login = False
            self._scheduler.move(job, job.home.name)

    def _record_failed(self, job: Job, cause: str) -> None:
        self._recorder.failed(job, cause)
