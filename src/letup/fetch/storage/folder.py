"""The download folder: finds the rows that it already has, and moves finished files into place.

A file is written under `.letup/`, recorded in the manifest, and only then renamed. So whenever the
process dies, a final name holds either a complete file that the manifest lists, or nothing.

Paths are strings here, because `pathlib` is a large share of the cost of a small file.
"""

import errno
import os
import sqlite3
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from stat import S_ISLNK, S_ISREG

from letup.errors import InputError
from letup.fetch.content import ANY, HEAD, wrong_for_name, wrong_for_types
from letup.fetch.inputs.checksums import split_checksum
from letup.fetch.inputs.names import clash_key, with_server_name
from letup.fetch.inputs.sources import StrPath
from letup.fetch.inputs.spec import DownloadSpec, Version
from letup.fetch.options import Options
from letup.fetch.outcome import Result
from letup.fetch.storage.manifest import BEING_REPLACED, Manifest, Record
from letup.fetch.storage.name_registry import NameConflict, NameRegistry
from letup.fetch.storage.partial_file import PartialFile, PartialFileStore, file_digest

# ruff: noqa: PTH103, PTH110, PTH116, PTH118, PTH123, PTH202

ADOPTED = "adopted"
UNCHANGED = "not changed on the server"

_FOREIGN = "a file that letup did not write has this name; see --overwrite and --adopt"
_CHANGED = Result("failed", "the file was changed after letup wrote it; see --overwrite")
_NOT_ENCODABLE = "the locale cannot encode this name; set PYTHONUTF8=1"
_WHOLE_DISK = {"ENOSPC", "EDQUOT", "EROFS", "EIO"}


def write_failure(error: OSError | sqlite3.Error) -> str:
    """The cause to report for one file. An error that would hit every file is raised instead."""
    if not isinstance(error, OSError) or errno.errorcode.get(error.errno or 0) in _WHOLE_DISK:
        raise error
    return f"cannot write the file: {error.strerror}"


def _is_encodable(name: str) -> bool:
    try:
        return bool(os.fsencode(name))
    except UnicodeEncodeError:
        return False


class Folder:
    """An open download folder. Only one process can have it open."""

    def __init__(self, directory: StrPath, options: Options) -> None:
        self._options = options
        home = Path(directory, ".letup")
        try:
            home.mkdir(parents=True, exist_ok=True)
            self._root = os.path.join(os.path.realpath(directory), "")
            with os.scandir(directory) as found:
                self._began_empty = all(each.name == home.name for each in found)
            self._manifest = Manifest(home / "state.db")
            self.parts = PartialFileStore(home.resolve(), self._manifest, hashes=options.sha256)
        except OSError as error:
            raise InputError(f"cannot write in {directory}: {error.strerror}") from None
        id_is_name = options.id == "name" and options.name is None
        take_over = id_is_name or (options.id is not None and options.adopt)
        self.names = NameRegistry(self._manifest, ids_take_over=take_over)
        self._report = os.path.realpath(options.report) if options.report else None
        self._last_subfolder = ""

    def assign_name(self, spec: DownloadSpec) -> Record | NameConflict | None:
        """As `NameRegistry.assign`, with the server's file name if an earlier run got one."""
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

    def _is_intact(self, record: Record) -> bool:
        path = self._root + record.name
        return os.path.exists(path) and os.path.getsize(path) == record.size

    def _unusable(self, name: str) -> str | None:
        if not name.isascii() and not _is_encodable(name):
            return _NOT_ENCODABLE
        if self._report and os.path.normpath(self._root + name) == self._report:
            return "the report has this name"
        return None

    def known_result(
        self, spec: DownloadSpec, known: Record | NameConflict | None
    ) -> Result | None:
        """The row's result, if it needs no request. `known` comes from `assign_name`."""
        if isinstance(known, NameConflict):
            return Result("skipped" if known is NameConflict.REPEAT else "failed", known.value)
        if spec.pattern is None:
            if cause := self._unusable(spec.name):
                return Result("failed", cause)
            if not self._began_empty and (result := self._examine(spec, known)):
                return result
        if self._options.skip_permanent and (status := self._manifest.gone(spec.url_digest)):
            return Result("skipped", "failed permanently in an earlier run", None, status)
        return None

    def _examine(self, spec: DownloadSpec, record: Record | None) -> Result | None:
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
            if result := self._keep(spec, record, "already downloaded"):
                return result
        elif options.adopt and regular and (record is None or record.size != BEING_REPLACED):
            record = Record(clash_key(spec.name), spec.name, b"", size, None, None)
            if os.path.exists(f"{path}.aria2"):
                fault: str | None = "aria2 has not finished it"
            else:
                fault = self._fault(spec, record)
            if fault is None:
                return self._keep(spec, record, ADOPTED)
            if size and not options.overwrite:
                return Result("failed", f"cannot adopt the file, as {fault}; see --overwrite")
        elif not options.overwrite:
            if record is None:
                return Result("failed", _FOREIGN)
            # A power cut can leave a new file empty, and replacing that loses nothing.
            if size and record.size != BEING_REPLACED:
                return _CHANGED
        spec.replaces = True
        return None

    def _keep(self, spec: DownloadSpec, record: Record, cause: str) -> Result | None:
        """Skips the row, unless its file is wrong or is to be refreshed."""
        if record.url and self._fault(spec, record):  # a file to adopt has been checked
            return None
        checksum, version = spec.checksum or record.checksum, record.version or Version()
        if self._options.sha256 and (checksum is None or ":" in checksum):
            checksum = file_digest(self._root + spec.name, "sha256")
        if (spec.digest, checksum, version) != (record.url, record.checksum, record.version):
            changes = record._replace(url=spec.digest, checksum=checksum, version=version)
            self._manifest.add_files([changes])
        if self._options.refresh:
            spec.stored, spec.replaces = version, True
            return None
        return Result("skipped", cause, record.size, None, 0, version.content_type, None, checksum)

    def _fault(self, spec: DownloadSpec, record: Record) -> str | None:
        """What is wrong with a file in the folder. Only new checks read it."""
        path = self._root + spec.name
        try:
            if spec.checksum not in (None, record.checksum):
                algorithm, digits = split_checksum(spec.checksum or "")
                if file_digest(path, algorithm) != digits:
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
        return None if spec.checksum else wrong_for_name(head, content_type, spec.name, spec.url)

    def unchanged(self, spec: DownloadSpec) -> Result:
        """The result of a row whose file a refresh has left alone."""
        record = self._manifest.file(clash_key(spec.name))
        assert record is not None
        content_type = (record.version or Version()).content_type
        return Result(
            "skipped", UNCHANGED, record.size, None, 0, content_type, None, record.checksum
        )

    def record_failure(self, spec: DownloadSpec, permanent_status: int | None) -> None:
        self._manifest.set_gone(spec.url_digest, permanent_status)

    def publish(self, bodies: list[PartialFile]) -> list[str | None]:
        """Renames complete files, with one commit. Each gets `None`, `UNCHANGED` or an error.

        A file that replaces another is recorded as `BEING_REPLACED` until it has its name, so that
        a crash in between cannot pass the old file off as the new one.
        """
        causes: list[str | None] = []
        records, replacements = [], {}
        for body in bodies:
            spec = body.spec
            exists, cause = self._prepare_path(body)
            causes.append(cause)
            if cause in (None, UNCHANGED):
                checksum, key = body.sha256 or spec.checksum, clash_key(spec.name)
                record = Record(key, spec.name, spec.digest, body.size, checksum, body.version)
                if exists and cause is None:
                    replacements[body], record = record, record._replace(size=BEING_REPLACED)
                records.append(record)
                self._manifest.set_gone(spec.url_digest, None)
        self._manifest.add_files(records)
        self._manifest.commit()
        for place, body in enumerate(bodies):
            try:
                if causes[place] is None:
                    body.move_to(self._root + body.spec.name)
                    continue
            except OSError as error:
                causes[place] = write_failure(error)
            replacements.pop(body, None)
            body.discard()
        if replacements:
            self._manifest.add_files(list(replacements.values()))
            self._manifest.commit()
        return causes

    def _prepare_path(self, body: PartialFile) -> tuple[bool, str | None]:
        """Creates the subfolder. Returns whether the name is in use, and any reason to leave it."""
        spec, options = body.spec, self._options
        subfolder, path = spec.name.rpartition("/")[0], self._root + spec.name
        try:
            if subfolder and subfolder != self._last_subfolder:
                if not os.path.realpath(self._root + subfolder).startswith(self._root):
                    return False, "its subfolder is a link that leads out of the folder"
                os.makedirs(self._root + subfolder, exist_ok=True)
                self._last_subfolder = subfolder
            if not os.access(path, os.F_OK):
                return False, None
            if (spec.stored is not None or options.adopt) and body.equals(path):
                return True, UNCHANGED
        except OSError as error:
            return False, write_failure(error)
        return True, None if options.overwrite or spec.replaces else _FOREIGN

    def close(self) -> None:
        self.names.close()
        self._manifest.close()
