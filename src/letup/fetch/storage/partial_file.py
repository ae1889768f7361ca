"""Holds a file while it downloads: in memory while small, then on disk, where a rerun finds it.

As in `folder`, paths are strings for speed.
"""

import hashlib
import os
import sqlite3
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from letup.fetch.content import HEAD
from letup.fetch.inputs.checksums import split_checksum
from letup.fetch.inputs.spec import DownloadSpec, Version
from letup.fetch.storage.manifest import Manifest
from letup.fetch.storage.ranges import strong_validator

# ruff: noqa: PTH105, PTH108, PTH116, PTH118, PTH123, PTH202, PTH208

WRITE_BUFFER = 128 * 1024
"""Bytes kept in memory before a write. A smaller file is written just before its rename."""
DISK_ERRORS = (OSError, sqlite3.Error)

_APPEND = os.O_WRONLY | os.O_CREAT | os.O_APPEND | getattr(os, "O_BINARY", 0)


def file_digest(path: str, algorithm: str) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, algorithm).hexdigest()


class PartialFileStore:
    """The folder `.letup/parts`. Opening it deletes the parts that cannot be resumed.

    With `hashes`, every file's SHA-256 is computed.
    """

    def __init__(self, home: Path, manifest: Manifest, *, hashes: bool) -> None:
        self.hashes = hashes
        folder = home / "parts"
        folder.mkdir(exist_ok=True)
        self.prefix = os.path.join(folder, "")
        self._manifest = manifest
        self._count = 0
        self.kept = manifest.parts()
        present = set(os.listdir(folder))
        for part in present - self.kept.keys():
            os.unlink(self.prefix + part)
        for part in self.kept.keys() - present:
            self.forget(part)

    def temporary_name(self) -> str:
        self._count += 1
        return str(self._count)

    def keep(self, part: str, validator: str, total: int | None) -> None:
        """Records a resumable part. Call it before the first write, in case the process dies."""
        self._manifest.add_part(part, validator, total)
        self._manifest.commit()
        self.kept[part] = validator, total

    def forget(self, part: str) -> None:
        if self.kept.pop(part, None) is not None:
            self._manifest.drop_part(part)


class PartialFile:
    """The `size` bytes received so far of one file, across all its attempts.

    Attributes:
        validator: The value for `If-Range` if the part can be resumed. It is empty if only the
            row's checksum can show that the pieces belong together.
        version: What the server said about the complete file.
        sha256: The complete file's digest, if the run asks for it.
    """

    version: Version
    sha256: str | None = None
    total: int | None
    validator: str | None
    _descriptor: int | None = None

    def __init__(self, spec: DownloadSpec, parts: PartialFileStore) -> None:
        self.spec, self._parts = spec, parts
        self._empty()
        if parts.kept and (part := self._resumable_name()) in parts.kept:
            validator, total = parts.kept[part]
            self._part = part
            with suppress(OSError):
                if validator or spec.checksum:
                    self.size = self._written = os.stat(self.path).st_size
                    self.validator, self.total = validator, total

    def _empty(self) -> None:
        self.size = self._written = 0
        self.total = self.validator = None
        self._part = ""
        self._pieces: list[bytes] = []
        self._headers: Mapping[str, str] | None = None
        self._hashes: dict[str, Any] = {}

    @property
    def path(self) -> str:
        return self._parts.prefix + self._part

    def head(self) -> bytes:
        """The first bytes of a finished file."""
        if self._part:
            with open(self.path, "rb") as file:
                return file.read(HEAD)
        self._pieces = [b"".join(self._pieces)]  # so that the write need not copy them again
        return self._pieces[0][:HEAD]

    def saved_path(self) -> str:
        """The path of a finished file, which is written now if it is still in memory."""
        if not self._part:
            self._write(resumable=False)
            self.close()
        return self.path

    def equals(self, path: str) -> bool:
        """Whether a finished file has the same bytes as the one at `path`."""
        same_size = os.path.isfile(path) and os.path.getsize(path) == self.size  # noqa: PTH113
        return same_size and file_digest(path, "sha256") == self._digest("sha256")

    def _resumable_name(self) -> str:
        return hashlib.sha256(self.spec.digest + self.spec.name.encode()).hexdigest()[:32]

    def start_over(self, headers: Mapping[str, str] | None, total: int | None) -> None:
        """Drops what was received. Pass the response headers if a range request could resume it."""
        if self.size or self._part:
            self.discard()
        self._headers, self.total = headers, total
        if self.spec.checksum:
            algorithm, _ = split_checksum(self.spec.checksum)
            self._hashes[algorithm] = hashlib.new(algorithm)
        if self._parts.hashes:
            self._hashes["sha256"] = hashlib.sha256()

    def go_back_to(self, offset: int) -> None:
        if offset < self.size:
            os.truncate(self.path, offset)
            self.size = self._written = offset
            self._hashes = {}

    def add(self, piece: bytes) -> None:
        self._pieces.append(piece)
        self.size += len(piece)
        for running in self._hashes.values():
            running.update(piece)
        if self.size - self._written >= WRITE_BUFFER:
            self._write(resumable=True)

    def suspend(self) -> None:
        """After a broken transfer, saves the bytes if they can be resumed, and else drops them."""
        if self.size and (self.validator is not None or self._new_validator() is not None):
            try:
                self._write(resumable=True)
            finally:
                self.close()
        else:
            self.discard()

    def finish(self) -> bool:
        """Ends the file. Returns False if it does not match the row's checksum."""
        if self._part:
            self._write(resumable=False)
            self.close()
        if self._parts.hashes:
            self.sha256 = self._digest("sha256")
        if self.spec.checksum is None:
            return True
        algorithm, digits = split_checksum(self.spec.checksum)
        return self._digest(algorithm) == digits

    def _digest(self, algorithm: str) -> str:
        running = self._hashes.get(algorithm)
        return file_digest(self.saved_path(), algorithm) if running is None else running.hexdigest()

    def move_to(self, path: str) -> None:
        os.replace(self.saved_path(), path)
        if self.validator is not None:
            self._parts.forget(self._part)

    def discard(self) -> None:
        self.close()
        if self._part:
            with suppress(FileNotFoundError):
                os.unlink(self.path)
            self._parts.forget(self._part)
        self._empty()

    def _new_validator(self) -> str | None:
        if self._headers is None:
            return None
        return strong_validator(self._headers) or ("" if self.spec.checksum else None)

    def _write(self, *, resumable: bool) -> None:
        if not self._part:
            if resumable:
                self.validator = self._new_validator()
            if self.validator is not None:
                self._part = self._resumable_name()
                self._parts.keep(self._part, self.validator, self.total)
            else:
                self._part = self._parts.temporary_name()
        if self._descriptor is None:
            self._descriptor = os.open(self.path, _APPEND, 0o666)
        # Empty the buffer first, so that nothing is written twice after a write that fails.
        data, self._pieces = b"".join(self._pieces), []
        while (written := os.write(self._descriptor, data)) < len(data):
            data = data[written:]
        self._written = self.size

    def close(self) -> None:
        descriptor, self._descriptor = self._descriptor, None
        if descriptor is not None:
            os.close(descriptor)
