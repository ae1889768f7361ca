"""Filters the rows that need a request, and records how each row ends."""

from dataclasses import replace
from math import inf

from letup.batch.scheduling.network import Network
from letup.batch.urls import BadRow
from letup.fetch.content import is_page, may_be_page
from letup.fetch.inputs.names import name_in
from letup.fetch.inputs.sources import Warn
from letup.fetch.inputs.spec import DownloadSpec
from letup.fetch.job import Job
from letup.fetch.options import Options
from letup.fetch.outcome import Result
from letup.fetch.results.report import Report
from letup.fetch.results.summary import Failure, RunCounters
from letup.fetch.storage.folder import ADOPTED, UNCHANGED, Folder
from letup.fetch.storage.headers import media_type, server_filename
from letup.fetch.storage.partial_file import PartialFile

PUBLISH_WITHIN = 0.05
"""Seconds that a complete file may wait to be renamed, so that many share one commit."""

_PUBLISH_BYTES = 4_000_000  # small files wait in memory
_PERMANENT = (404, 410)


class ResultRecorder:
    """Sends each row's outcome to the folder, the counters and the report."""

    def __init__(
        self,
        folder: Folder,
        report: Report | None,
        counters: RunCounters,
        options: Options,
        network: Network,
        warn: Warn,
    ) -> None:
        self._folder, self._report, self._counters = folder, report, counters
        self._network, self._warn = network, warn
        self._shard, self._shards = options.shard[0] - 1, options.shard[1]
        self._suggests_id = options.id is None
        self._suggests_expect = not options.expect
        self._suggests_refresh = True
        self._complete: list[Job] = []
        self._complete_bytes = 0
        self.publish_at = inf

    def admit(self, spec: DownloadSpec) -> bool:
        """Names the row, and says whether it needs a request."""
        folder, known = self._folder, None
        if not spec.problem:
            # Every shard names every row, so that all shards agree on the names.
            try:
                known = folder.assign_name(spec)
            except BadRow as problem:
                spec.problem = str(problem)
            self._network.add_listed(spec.origin)
        if self._shards > 1:
            number = int.from_bytes(spec.digest[-8:]) if spec.digest else spec.line
            if number % self._shards != self._shard:
                return False
        self._counters.rows += 1
        result = (
            Result("failed", spec.problem) if spec.problem else folder.known_result(spec, known)
        )
        if result is None:
            if folder.names.displaced is spec and self._suggests_id:
                self._suggest_id(spec)
            return True
        if result.cause == ADOPTED and spec.checksum is None and self._suggests_refresh:
            self._suggest_refresh(spec)
        if result.size is not None:
            self._network.add_candidate(spec.origin)
        self._record(spec, result)
        return False

    def _suggest_id(self, spec: DownloadSpec) -> None:
        if spec.name_given or "?" in spec.url:
            self._suggests_id = False
            self._warn(
                f"{spec.source}: line {spec.line} is saved as {spec.name}, since its name belongs "
                "to another URL's file; if the URL was only renewed, identify rows with --id COLUMN"
            )

    def _suggest_refresh(self, spec: DownloadSpec) -> None:
        self._suggests_refresh = False
        self._warn(
            f"{spec.name} and any other file with no checksum is adopted even if it was cut short; "
            "--refresh compares each with the server's"
        )

    def _suggest_expect(self, spec: DownloadSpec, body: PartialFile) -> None:
        """Warns of a possible login page, under a name that does not show what was wanted."""
        if is_page(body.head(), body.version.content_type) and not may_be_page(spec.name):
            self._suggests_expect = False
            self._warn(
                f"{spec.source}: line {spec.line} was redirected to a web page, which is saved as "
                f"{spec.name}; --expect TYPE fails such rows, and --expect any ends this warning"
            )

    def content_fault(self, job: Job) -> str | None:
        """Gives a complete file its final name, and returns the cause if it cannot be kept."""
        spec, body, folder = job.spec, job.body, self._folder
        named = spec if spec.pattern is None else replace(spec, name=job.file_name())
        fault = folder.content_fault(named, body.head(), body.version.content_type, body.saved_path)
        if job.redirects and fault is None and self._suggests_expect:
            self._suggest_expect(named, body)
        if fault is not None or spec.pattern is None:
            return fault
        try:
            return folder.use_server_name(spec, server_filename(job.headers) or name_in(job.url))
        except BadRow as problem:
            return str(problem)

    def completed(self, job: Job, now: float) -> None:
        if not self._complete:
            self.publish_at, self._complete_bytes = now + PUBLISH_WITHIN, 0
        self._complete.append(job)
        self._complete_bytes += job.body.size
        if self._complete_bytes > _PUBLISH_BYTES:
            self.publish_at = now

    def unchanged(self, job: Job) -> None:
        result = self._folder.unchanged(job.spec)
        result = result._replace(status=job.status, requests=job.call.attempts, final_url=job.url)
        self._record(job.spec, result)

    def failed(self, job: Job, cause: str) -> None:
        status, attempts = job.status, job.call.attempts
        self._folder.record_failure(job.spec, status if status in _PERMANENT else None)
        content_type = media_type(job.headers.get("content-type", "")) if status else None
        final_url = job.url if attempts else None
        self._record(
            job.spec, Result("failed", cause, None, status, attempts, content_type, final_url)
        )

    def publish(self) -> None:
        """Renames the files that have completed since the last call, and records them."""
        jobs, self._complete, self.publish_at = self._complete, [], inf
        for job, cause in zip(jobs, self._folder.publish([job.body for job in jobs]), strict=True):
            if cause is None and not self._report:
                self._counters.outcomes["downloaded"] += 1
            elif cause is None:
                body = job.body
                result = Result(
                    "downloaded",
                    None,
                    body.size,
                    job.status,
                    job.call.attempts,
                    body.version.content_type,
                    job.url,
                    body.sha256,
                )
                self._record(job.spec, result)
            elif cause == UNCHANGED:
                self.unchanged(job)
            else:
                self.failed(job, cause)
        if self._report:
            self._report.flush()

    def _record(self, spec: DownloadSpec, result: Result) -> None:
        self._counters.outcomes[result.outcome] += 1
        if result.outcome == "failed":
            name, cause = spec.name or None, result.cause or ""
            self._counters.add_failure(
                Failure(spec.url, name, cause, result.status, spec.source, spec.line)
            )
        if self._report:
            self._report.add(spec, result)
