"""Holds a file while it downloads: in memory while small, then on disk, where a rerun finds it.

As in `folder`, paths are strings for speed.
"""

import errno
import hashlib
import os
import sqlite3
from collections.abc import Mapping
from contextlib import suppress
from itertools import count
from math import inf
from pathlib import Path

from letup.fetch.content import HEAD
from letup.fetch.inputs.checksums import Hash, file_digest, new_hash, split_checksum
from letup.fetch.inputs.spec import DownloadSpec, Version
from letup.fetch.storage.manifest import Manifest, Part
from letup.fetch.storage.ranges import strong_validator
from letup.fetch.storage.sync import Syncer

# ruff: noqa: PTH108, PTH116, PTH118, PTH123, PTH202, PTH208

WRITE_BUFFER = 128 * 1024
"""Bytes kept in memory before a write. A smaller file is written when it is published."""
CHECKPOINT_INTERVAL = 0.5
"""Seconds between syncs of the parts that are growing. A crash loses what came since the last."""
DISK_ERRORS = (OSError, sqlite3.Error)

_APPEND = os.O_WRONLY | os.O_CREAT | os.O_APPEND | getattr(os, "O_BINARY", 0)
_WHOLE_DISK = {"ENOSPC", "EDQUOT", "EROFS", "EIO"}


def write_failure(error: OSError | sqlite3.Error) -> str:
    """The cause to report for one file. An error that would hit every file is raised instead."""
    if not isinstance(error, OSError) or errno.errorcode.get(error.errno or 0) in _WHOLE_DISK:
        raise error
    return f"cannot write the file: {error.strerror}"


class PartialFileStore:
    """The folder `.letup/parts`. Opening it deletes the bytes that cannot be resumed.

    A checkpoint syncs the parts that have grown, and then records their sizes. Later bytes may be
    zeros after a power cut, so a rerun drops them. With `hashes`, every file's SHA-256 is computed.

    Attributes:
        kept: The parts that the manifest lists.
    """

    def __init__(self, home: Path, manifest: Manifest, syncer: Syncer, *, hashes: bool) -> None:
        self.hashes = hashes
        folder = home / "parts"
        folder.mkdir(exist_ok=True)
        self.prefix = os.path.join(folder, "")
        self._manifest, self._syncer = manifest, syncer
        self._numbers = count(1)
        self._grown: dict[str, Part] = {}
        self._syncing: dict[str, Part] = {}
        self._checkpoint_at = inf
        self.kept = manifest.parts()
        present = set(os.listdir(folder))
        for name in present - self.kept.keys():
            os.unlink(self.prefix + name)
        for name in self.kept.keys() - present:
            self.forget(name)
        for name, part in self.kept.items():
            size = os.path.getsize(self.prefix + name)
            if part.synced is not None and part.synced < size:
                os.truncate(self.prefix + name, part.synced)
            elif part.synced != size:
                manifest.add_part(name, part._replace(synced=size))
        manifest.commit()

    def temporary_name(self) -> str:
        """A name for a part that cannot be resumed. Any thread may ask for one."""
        # ext4 searches a folder's block name by name, and a block holds fewer long ones.
        return f"{next(self._numbers):032}"

    def grows(self, name: str, validator: str, total: int | None) -> None:
        """Adds a resumable part to the next checkpoint."""
        self._grown[name] = Part(validator, total, None)

    def start_checkpoint(self, now: float, *, force: bool) -> list[str]:
        """The paths to sync before `end_checkpoint`, if a checkpoint is due or is forced."""
        # A checkpoint that an error has ended is taken again.
        self._grown, self._syncing = self._syncing | self._grown, {}
        if not self._grown:
            self._checkpoint_at = inf
            return []
        self._checkpoint_at = min(self._checkpoint_at, now + CHECKPOINT_INTERVAL)
        if now < self._checkpoint_at and not force:
            return []
        for name, part in self._grown.items():
            with suppress(FileNotFoundError):
                self._syncing[name] = part._replace(synced=os.path.getsize(self.prefix + name))
        self._grown, self._checkpoint_at = {}, now + CHECKPOINT_INTERVAL
        return [self.prefix, *(self.prefix + name for name in self._syncing)]

    def end_checkpoint(self) -> None:
        for name, part in self._syncing.items():
            self._manifest.add_part(name, part)
        self.kept |= self._syncing
        self._syncing = {}

    def forget(self, name: str) -> bool:
        """Drops a part that is gone. Returns whether the manifest listed it."""
        self._grown.pop(name, None)
        if listed := self.kept.pop(name, None) is not None:
            self._manifest.drop_part(name)
        return listed

    def revoke(self, name: str) -> None:
        """Withdraws a part's checkpoints for good. Call it before the part is cut or deleted."""
        if self._syncing.pop(name, None) is not None:
            self._syncer.wait()  # Windows cannot delete a file that is open
        if self.forget(name):
            self._manifest.commit()
            self._syncer.start(lambda: self._syncer.sync([self._manifest.log]))
            self._syncer.wait()


class PartialFile:
    """The `size` bytes received so far of one file, across all its attempts.

    Attributes:
        validator: The value for `If-Range` if the part can be resumed. It is empty if only the
            row's checksums can show that the pieces belong together.
        version: What the server said about the complete file.
        checksums: Those that the complete file matches, with its SHA-256 if the run asks for it.
        replaces: Whether the complete file is to take the place of another.
    """

    version: Version
    checksums: tuple[str, ...] = ()
    replaces = False
    total: int | None
    validator: str | None
    _descriptor: int | None = None

    def __init__(self, spec: DownloadSpec, parts: PartialFileStore, *, resume: bool = True) -> None:
        self.spec, self._parts = spec, parts
        self._empty()
        if parts.kept and resume and (part := self._resumable_name()) in parts.kept:
            validator, total, _ = parts.kept[part]
            self._part = part
            with suppress(OSError):
                if validator or spec.checksums:
                    self.size = self._written = os.stat(self.path).st_size
                    self.validator, self.total = validator, total

    def _empty(self) -> None:
        self.size = self._written = 0
        self.total = self.validator = None
        self._part = ""
        self._pieces: list[bytes] = []
        self._headers: Mapping[str, str] | None = None
        self._hashes: dict[str, Hash] = {}

    @property
    def path(self) -> str:
        return self._parts.prefix + self._part

    @property
    def in_memory(self) -> bool:
        """Whether none of it has been written yet."""
        return not self._part

    def head(self) -> bytes:
        """The first bytes of a finished file."""
        if self._part:
            with open(self.path, "rb") as file:
                return file.read(HEAD)
        self._pieces = [b"".join(self._pieces)]  # so that the write need not copy them again
        return self._pieces[0][:HEAD]

    def saved_path(self) -> str:
        """The path of a finished file. What is still in memory is written now."""
        if self._pieces or not self._part:
            self._write(resumable=False)
        self.close()
        return self.path

    def sibling(self) -> "PartialFile":
        """An empty file for the same row, which cannot be resumed."""
        other = PartialFile(self.spec, self._parts, resume=False)
        other.start_over(None, None)
        return other

    def starts_with(self, path: str) -> bool:
        """Whether the file at `path` is the start of this finished file, or all of it."""
        with open(path, "rb") as other, open(self.saved_path(), "rb") as own:
            while piece := other.read(WRITE_BUFFER):
                if own.read(len(piece)) != piece:
                    return False
        return True

    def _resumable_name(self) -> str:
        return hashlib.sha256(self.spec.digest + self.spec.name.encode()).hexdigest()[:32]

    def start_over(self, headers: Mapping[str, str] | None, total: int | None) -> None:
        """Drops what was received. Pass the response headers if a range request could resume it."""
        if self.size or self._part:
            self.discard()
        self._headers, self.total = headers, total
        for checksum in self.spec.checksums:
            algorithm, _ = split_checksum(checksum)
            self._hashes[algorithm] = new_hash(algorithm)
        if self._parts.hashes:
            self._hashes["sha256"] = hashlib.sha256()

    def go_back_to(self, offset: int) -> None:
        if offset < self.size:
            self._parts.revoke(self._part)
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
        """Saves the bytes of a broken transfer if they can be resumed, and else drops them."""
        if self.size and (self.validator is not None or self._new_validator() is not None):
            try:
                self._write(resumable=True)
            finally:
                self.close()
        else:
            self.discard()

    def finish(self) -> str | None:
        """Ends the file. Returns the algorithm of a checksum that it does not match, if any."""
        if self._part:
            self._write(resumable=False)
            self.close()
        self.checksums = self.spec.checksums
        for algorithm, digits in map(split_checksum, self.checksums):
            if self._digest(algorithm) != digits:
                return algorithm
        if self._parts.hashes:
            self.checksums = tuple(sorted({*self.checksums, self._digest("sha256")}))
        return None

    def _digest(self, algorithm: str) -> str:
        running = self._hashes.get(algorithm)
        return file_digest(self.saved_path(), algorithm) if running is None else running.hexdigest()

    def record_moved(self) -> None:
        """Forgets the part, once it has been renamed."""
        if self.validator is not None:
            self._parts.forget(self._part)

    def discard(self) -> None:
        self.close()
        if self._part:
            self._parts.revoke(self._part)
            with suppress(FileNotFoundError):
                os.unlink(self.path)
        self._empty()

    def _new_validator(self) -> str | None:
        if self._headers is None:
            return None
        return strong_validator(self._headers) or ("" if self.spec.checksums else None)

    def _write(self, *, resumable: bool) -> None:
        if not self._part:
            if resumable:
                self.validator = self._new_validator()
            if self.validator is not None:
                self._part = self._resumable_name()
            else:
                self._part = self._parts.temporary_name()
        if self.validator is not None:
            self._parts.grows(self._part, self.validator, self.total)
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
