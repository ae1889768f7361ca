"""Filters the rows that need a request, and records how each row ends."""

from dataclasses import replace

from letup.batch.urls import BadRow
from letup.core.limits.network import Network
from letup.fetch.content import ANY, is_page, may_be_page
from letup.fetch.inputs.checksums import sha256_among
from letup.fetch.inputs.names import name_in
from letup.fetch.inputs.sources import Warn
from letup.fetch.inputs.spec import DownloadSpec
from letup.fetch.job import DownloadJob
from letup.fetch.options import FetchOptions
from letup.fetch.outcome import RowResult
from letup.fetch.redirects import redirect_fault, substitute_fault
from letup.fetch.results.report import Report
from letup.fetch.results.summary import Failure, FetchCounters
from letup.fetch.storage.folder import Folder
from letup.fetch.storage.headers import media_type, server_filename
from letup.fetch.storage.partial_file import PartialFile

_PERMANENT = (404, 410)


class ResultRecorder:
    """Sends each row's outcome to the folder, the counters and the report."""

    def __init__(
        self,
        folder: Folder,
        report: Report | None,
        counters: FetchCounters,
        options: FetchOptions,
        network: Network,
        warn: Warn,
    ) -> None:
        self._folder, self._report, self._counters = folder, report, counters
        self._network, self._warn = network, warn
        self._shard, self._shards = options.shard[0] - 1, options.shard[1]
        self._suggests_id = options.id is None
        self._suggests_expect = not options.expect
        self._checks_redirects = ANY not in options.expect
        self._complete: dict[PartialFile, DownloadJob] = {}

    @property
    def publish_at(self) -> float:
        return self._folder.publisher.due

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
        if spec.problem:
            reported = None if spec.reported_size is None else folder.reported_result(spec)
            result: RowResult | None = reported or RowResult("failed", spec.problem)
        else:
            result = folder.known_result(spec, known)
        if result is None:
            if folder.names.displaced is spec and self._suggests_id:
                self._suggest_id(spec)
            return True
        if result.size is not None and spec.origin:
            self._network.add_candidate(spec.origin)
        self._record(spec, result)
        return False

    def _suggest_id(self, spec: DownloadSpec) -> None:
        if "?" in spec.url:
            self._suggests_id = False
            self._warn(
                f"{spec.source}: line {spec.line} is saved as {spec.name}, since its name belongs "
                "to another URL's file; if the URL was only renewed, identify rows with --id COLUMN"
            )

    def _suggest_expect(self, spec: DownloadSpec, body: PartialFile) -> None:
        """Warns of a possible login page, under a name that does not show what was wanted."""
        if is_page(body.head(), body.version.content_type) and not may_be_page(spec.name):
            self._suggests_expect = False
            self._warn(
                f"{spec.source}: line {spec.line} was redirected to a web page, which is saved as "
                f"{spec.name}; --expect TYPE fails such rows, and --expect any ends this warning"
            )

    def content_fault(self, job: DownloadJob) -> str | None:
        """Gives a complete file its final name, and returns the cause if it cannot be kept."""
        spec, body, folder = job.spec, job.body, self._folder
        named = spec if spec.pattern is None else replace(spec, name=job.file_name())
        fault = folder.content_fault(named, body.head(), body.version.content_type, body.saved_path)
        checks_redirect = job.redirects and self._checks_redirects and not spec.checksums
        if fault is None and checks_redirect:
            fault = redirect_fault(job)
        if fault is None and spec.pattern is not None:
            try:
                fault = folder.use_server_name(
                    spec, server_filename(job.headers) or name_in(job.url)
                )
            except BadRow as problem:
                return str(problem)
        if fault is None and checks_redirect:
            fault = substitute_fault(job, folder)
        if fault is None and job.redirects and self._suggests_expect:
            self._suggest_expect(spec, body)
        return fault

    def completed(self, job: DownloadJob) -> None:
        self._folder.publisher.add(job.body)
        self._complete[job.body] = job

    def skipped(self, job: DownloadJob, result: RowResult) -> None:
        result = result._replace(status=job.status, requests=job.call.attempts, final_url=job.url)
        self._record(job.spec, result)

    def failed(self, job: DownloadJob, cause: str) -> None:
        status, attempts = job.status, job.call.attempts
        self._folder.record_failure(job.spec, status if status in _PERMANENT else None)
        content_type = media_type(job.headers.get("content-type", "")) if status else None
        final_url = job.url if attempts else None
        self._record(
            job.spec, RowResult("failed", cause, None, status, attempts, content_type, final_url)
        )

    def publish(self, *, everything: bool = False) -> None:
        """Renames the files that are on disk, and records them. `everything` waits for the rest."""
        publisher = self._folder.publisher
        for body, cause in publisher.flush() if everything else publisher.advance():
            job = self._complete.pop(body)
            if cause is None and not self._report:
                self._counters.outcomes["downloaded"] += 1
            elif cause is None:
                result = RowResult(
                    "downloaded",
                    None,
                    body.size,
                    job.status,
                    job.call.attempts,
                    body.version.content_type,
                    job.url,
                    sha256_among(body.checksums),
                )
                self._record(job.spec, result)
            else:
                self.failed(job, cause)
        if self._report:
            self._report.flush()

    def _record(self, spec: DownloadSpec, result: RowResult) -> None:
        self._counters.outcomes[result.outcome] += 1
        if result.outcome == "failed":
            name, cause = spec.name or None, result.cause or ""
            self._counters.add_failure(
                Failure(spec.url, name, cause, result.status, spec.source, spec.line)
            )
        if self._report:
            self._report.add(spec, result)
