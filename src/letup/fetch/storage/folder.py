"""The download folder: finds the rows that it already has, and guards the files that are in it.

Paths are strings here, because `pathlib` is a large share of the cost of a small file.
"""

import os
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from stat import S_ISLNK, S_ISREG

from letup.errors import InputError
from letup.fetch.content import ANY, HEAD, wrong_for_name, wrong_for_types
from letup.fetch.inputs.checksums import file_digest, sha256_among, split_checksum
from letup.fetch.inputs.names import clash_key, with_server_name
from letup.fetch.inputs.sources import StrPath
from letup.fetch.inputs.spec import DownloadSpec, Found, Version
from letup.fetch.kinds import Content
from letup.fetch.options import FetchOptions
from letup.fetch.outcome import RowResult
from letup.fetch.replacing import replacement_fault
from letup.fetch.storage.manifest import BEING_REPLACED, FileRecord, Manifest
from letup.fetch.storage.name_registry import NameConflict, NameRegistry
from letup.fetch.storage.partial_file import PartialFile, PartialFileStore
from letup.fetch.storage.publisher import FOREIGN, Publisher
from letup.fetch.storage.sync import Syncer

# ruff: noqa: PTH110, PTH113, PTH116, PTH118, PTH123, PTH202

_DONE = "already downloaded"
ADOPTED = "adopted"
UNCHANGED = "not changed on the server"

_CHANGED = RowResult("failed", "the file was changed after letup wrote it; see --overwrite")
_NOT_ENCODABLE = "the locale cannot encode this name; set PYTHONUTF8=1"


def _cannot_adopt(fault: str | None) -> RowResult:
    fault = fault or "it differs from the server's"
    return RowResult("failed", f"cannot adopt the file, as {fault}; see --overwrite")


def _skipped(record: FileRecord, cause: str) -> RowResult:
    content_type = record.version.content_type if record.version else None
    sha256 = sha256_among(record.checksums)
    return RowResult("skipped", cause, record.size, None, 0, content_type, None, sha256)


def _is_encodable(name: str) -> bool:
    try:
        return bool(os.fsencode(name))
    except UnicodeEncodeError:
        return False


class Folder:
    """An open download folder. Only one process can have it open."""

    def __init__(self, directory: StrPath, options: FetchOptions) -> None:
        self._options = options
        home = self.home = Path(directory, ".letup")
        with ExitStack() as opened:
            try:
                home.mkdir(parents=True, exist_ok=True)
                self._root = os.path.join(os.path.realpath(directory), "")
                with os.scandir(directory) as found:
                    self._began_empty = all(each.name == home.name for each in found)
                self._manifest = opened.enter_context(closing(Manifest(home / "state.db")))
                syncer = opened.enter_context(closing(Syncer(os.fspath(home))))
                self.parts = PartialFileStore(
                    home.resolve(), self._manifest, syncer, hashes=options.sha256
                )
            except OSError as error:
                raise InputError(f"cannot write in {directory}: {error.strerror}") from None
            self._opened = opened.pop_all()
        self.learned, self.files_from = self._manifest.learned, self._manifest.files_from
        self.publisher = Publisher(self._root, self._manifest, self.parts, syncer)
        id_is_name = options.id == "name" and options.name is None
        take_over = id_is_name or (options.id is not None and options.adopt)
        self.names = NameRegistry(self._manifest, self._exists, ids_take_over=take_over)
        self._report = os.path.realpath(options.report) if options.report else None

    def assign_name(self, spec: DownloadSpec) -> FileRecord | NameConflict | None:
        """As `NameRegistry.assign`, with the server's file name if an earlier run got one."""
        if spec.float_digest and self.names.has_file(spec.name, spec.float_digest):
            spec.digest = spec.float_digest
        if spec.pattern is not None and (filename := self._manifest.filename(spec.digest)):
            spec.name, spec.pattern = with_server_name(spec.pattern, filename), None
        return self.names.assign(spec)

    def use_server_name(self, spec: DownloadSpec, filename: str) -> str | None:
        """Completes the name of a row that has a pattern. Returns the cause if it cannot."""
        self._manifest.set_filename(spec.digest, filename)
        if isinstance(known := self.assign_name(spec), NameConflict):
            return known.value
        spec.replaces = known is not None and self._is_intact(known)
        return self._unusable(spec.name)

    def _exists(self, name: str) -> bool:
        return os.path.lexists(self._root + name)

    def _is_intact(self, record: FileRecord) -> bool:
        path = self._root + record.name
        return os.path.exists(path) and os.path.getsize(path) == record.size

    def is_copy(self, name: str, body: PartialFile) -> bool:
        """Whether the file of this name has the same bytes as a complete download."""
        path = self._root + name
        return (
            os.path.isfile(path) and os.path.getsize(path) == body.size and body.starts_with(path)
        )

    def _unusable(self, name: str) -> str | None:
        if not name.isascii() and not _is_encodable(name):
            return _NOT_ENCODABLE
        if self._report and os.path.normpath(self._root + name) == self._report:
            return "the report has this name"
        return None

    def known_result(
        self, spec: DownloadSpec, known: FileRecord | NameConflict | None
    ) -> RowResult | None:
        """The row's result, if it needs no request. `known` comes from `assign_name`."""
        if isinstance(known, NameConflict):
            return RowResult("skipped" if known is NameConflict.REPEAT else "failed", known.value)
        if spec.pattern is None:
            if cause := self._unusable(spec.name):
                return RowResult("failed", cause)
            if not self._began_empty and (result := self._examine(spec, known)):
                return result
        if self._options.skip_permanent and (status := self._manifest.gone(spec.url_digest)):
            return RowResult("skipped", "failed permanently in an earlier run", None, status)
        return None

    def reported_result(self, spec: DownloadSpec) -> RowResult | None:
        """The result of a report's row whose URL is hidden, if the folder has its file."""
        record = self._manifest.file(clash_key(spec.name))
        if record is None or record.size != spec.reported_size or not self._is_intact(record):
            return None
        if self._options.refresh or self._fault(spec, record):
            return None
        return _skipped(self._with_checksums(spec, record), _DONE)

    def _examine(self, spec: DownloadSpec, record: FileRecord | None) -> RowResult | None:
        """Decides what becomes of any file that has the row's name. `None` means download it."""
        options, path = self._options, self._root + spec.name
        try:
            found = os.lstat(path)
        except OSError:
            return None  # there is no file, or `publish` will report the error
        if S_ISLNK(found.st_mode):
            with suppress(OSError):
                found = os.stat(path)
        size, regular = found.st_size, S_ISREG(found.st_mode)
        if record is not None and regular and size == record.size:
            if result := self._keep(spec, record):
                return result
        elif options.adopt and regular and (record is None or record.size != BEING_REPLACED):
            if size and not os.path.exists(f"{path}.aria2"):  # aria2 leaves gaps until it is done
                return self._consider(spec, size)
        elif not options.overwrite:
            if record is None:
                return RowResult("failed", FOREIGN)
            if size and record.size != BEING_REPLACED:  # replacing an empty file loses nothing
                return _CHANGED
        spec.replaces = True
        return None

    def _keep(self, spec: DownloadSpec, record: FileRecord) -> RowResult | None:
        """Skips the row, unless its file is wrong or is to be refreshed."""
        if self._fault(spec, record):
            return None
        version = record.version or Version()
        renewed = self._with_checksums(spec, record)._replace(url=spec.digest, version=version)
        if renewed != record:
            self._manifest.add_files([renewed])
        if self._options.refresh:
            spec.stored, spec.replaces = version, True
            return None
        return _skipped(renewed, _DONE)

    def _with_checksums(self, spec: DownloadSpec, record: FileRecord) -> FileRecord:
        """Adds the row's checksums, which the file has passed, and a SHA-256 for the report."""
        checksums = {*record.checksums, *spec.checksums}
        if self._options.sha256 and not sha256_among(checksums):
            checksums.add(file_digest(self._root + spec.name, "sha256"))
        return record._replace(checksums=tuple(sorted(checksums)))

    def _consider(self, spec: DownloadSpec, size: int) -> RowResult | None:
        """Adopts a file that matches its checksum. Any other is compared with the server's."""
        options = self._options
        fault = self._fault(spec, FileRecord("", spec.name, b"", size, (), None))
        if fault is None and spec.checksums and not options.refresh:
            return self._accept(spec, size, Version(), ADOPTED)
        spec.found = Found(size, fault)
        if fault is None and options.refresh:
            spec.stored, spec.replaces = Version(), True
        return None

    def _accept(self, spec: DownloadSpec, size: int, version: Version, cause: str) -> RowResult:
        """Records the file that has the row's name as the row's."""
        record = FileRecord(clash_key(spec.name), spec.name, spec.digest, size, (), version)
        record = self._with_checksums(spec, record)
        self.publisher.record_once_synced(record)
        self._manifest.set_gone(spec.url_digest, None)
        return _skipped(record, cause)

    def compare_sample(
        self, spec: DownloadSpec, start: int, sample: bytes, total: int, content_type: str | None
    ) -> RowResult | None:
        """Compares a file to adopt with the server's of `total` bytes. `None` means fetch it."""
        assert spec.found is not None
        size, fault = spec.found
        with open(self._root + spec.name, "rb") as file:
            file.seek(start)
            alike = file.read(len(sample)) == sample
        if alike and total == size and fault is None:
            # With no validator on record, a refresh compares all of the file.
            return self._accept(spec, size, Version(content_type), ADOPTED)
        return None if self._options.overwrite or (alike and total > size) else _cannot_adopt(fault)

    def compare_body(self, body: PartialFile) -> RowResult | None:
        """Compares a complete download with any file that has its name. `None` means publish it."""
        spec, options = body.spec, self._options
        path = self._root + spec.name
        may_replace = spec.replaces or options.overwrite
        if not (may_replace or options.adopt) or not os.path.isfile(path):
            body.replaces = may_replace and os.path.exists(path)
            return None
        size = os.path.getsize(path)
        if size == body.size and (spec.stored or options.adopt) and body.starts_with(path):
            return self._accept(spec, size, body.version, UNCHANGED if spec.stored else ADOPTED)
        adopts = options.adopt and (spec.found is not None or spec.stored is None)
        if not (adopts and size < body.size and body.starts_with(path)):  # the old one is not cut
            if not may_replace:
                return _cannot_adopt(spec.found.fault if spec.found else None)
            if not spec.checksums and ANY not in options.expect:
                old, new = Content.of_file(path), Content.of_file(body.saved_path())
                if fault := replacement_fault(old, new, spec.name, spec.stored, body.version):
                    return RowResult("failed", fault)
        body.replaces = True
        return None

    def _fault(self, spec: DownloadSpec, record: FileRecord) -> str | None:
        """What is wrong with a file in the folder. Only new checks read it."""
        path = self._root + spec.name
        try:
            for checksum in spec.checksums:
                algorithm, digits = split_checksum(checksum)
                if checksum not in record.checksums and file_digest(path, algorithm) != digits:
                    return f"the content does not match its {algorithm}"
            if record.version is not None and not self._options.expect:
                return None
            with open(path, "rb") as file:
                return self.content_fault(spec, file.read(HEAD), None, lambda: path)
        except OSError as error:
            return f"it cannot be read: {error.strerror}"

    def content_fault(
        self, spec: DownloadSpec, head: bytes, content_type: str | None, path: Callable[[], str]
    ) -> str | None:
        """The cause, if the file at `path()` is not what the row asks for."""
        if expected := self._options.expect:
            return None if ANY in expected else wrong_for_types(head, path(), expected)
        return None if spec.checksums else wrong_for_name(head, content_type, spec.name, spec.url)

    def unchanged(self, spec: DownloadSpec) -> RowResult:
        """The result of a row whose file a refresh has left alone."""
        record = self._manifest.file(clash_key(spec.name))
        assert record is not None
        return _skipped(record, UNCHANGED)

    def record_failure(self, spec: DownloadSpec, permanent_status: int | None) -> None:
        self._manifest.set_gone(spec.url_digest, permanent_status)

    def close(self) -> None:
        self.names.close()
        self._opened.close()
