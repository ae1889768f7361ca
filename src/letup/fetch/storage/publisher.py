"""Gives complete files their names, in an order that neither a crash nor a power cut can spoil.

Files go through these steps in groups, so that many share one commit and one sync:

1. They are recorded in the manifest. One that replaces a file is recorded as `BEING_REPLACED`.
2. Small ones, which are still in memory, are written. Their bytes and the manifest are synced.
3. They are renamed.
4. Their folders are synced with the next group. Only then does a replacement get its real record,
   so that the old file cannot pass for the new one.

So a final name holds a whole file that is on disk and that the manifest lists, or nothing.
Another thread does steps 2 and 3, which are nearly half of the cost of a small file.
"""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from math import inf
from time import perf_counter

from letup.fetch.inputs.names import clash_key
from letup.fetch.storage.manifest import BEING_REPLACED, FileRecord, Manifest
from letup.fetch.storage.partial_file import PartialFile, PartialFileStore, write_failure
from letup.fetch.storage.sync import Syncer

# ruff: noqa: PTH103, PTH105, PTH120

FOREIGN = "a file that letup did not write has this name; see --overwrite and --adopt"
GROUP_INTERVAL = 0.05
"""Seconds from the start of one group to the start of the next, at least."""
MAX_WAITING = 5000
"""At this many files in the next group, the run waits for the disk."""
MAX_IN_MEMORY = 4_000_000
"""Bytes of the next group that wait in memory. Files beyond that are written at once."""

_POLL = 0.005

Published = Iterator[tuple[PartialFile, str | None]]
"""Files that have ended, each with the cause if it did not get its name."""


@dataclass
class _Group:
    """`bodies` are renamed, and `records` are written, once they and `paths` are on disk.

    Attributes:
        in_memory: The bytes of `bodies` that are yet to be written.
        faults: For each body that could not have its name, the cause or the error.
    """

    bodies: list[PartialFile] = field(default_factory=list)
    records: list[FileRecord] = field(default_factory=list)
    paths: set[str] = field(default_factory=set)
    in_memory: int = 0
    faults: dict[PartialFile, str | OSError] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.bodies) + len(self.paths)


class Publisher:
    """Moves files into the folder `root`. Call `advance` at `due`, and on every tick."""

    def __init__(
        self, root: str, manifest: Manifest, parts: PartialFileStore, syncer: Syncer
    ) -> None:
        self._root, self._manifest, self._parts, self._syncer = root, manifest, parts, syncer
        self._next = _Group()
        self._syncing: _Group | None = None
        self._started = -inf
        self._last_subfolder = ""
        # This run may have created them, and the manifest's files.
        self._new_folders = {os.path.dirname(root[:-1]), root, os.path.dirname(manifest.log)}
        self.due = inf

    def add(self, body: PartialFile) -> None:
        """Queues a complete file. Raises `OSError` if it is to be written now, and cannot be."""
        if body.in_memory and not body.replaces and self._next.in_memory < MAX_IN_MEMORY:
            self._next.in_memory += body.size
        else:
            body.saved_path()
        self._next.bodies.append(body)
        self.due = min(self.due, self._started + GROUP_INTERVAL)

    def record_once_synced(self, record: FileRecord) -> None:
        """Queues the record of a file that has its name already."""
        self._next.records.append(record)
        self._next.paths.add(self._root + record.name)
        self._add_folders(record.name)

    def advance(self, *, wait: bool = False) -> Published:
        """Ends the group that is on disk, and starts the next. `wait` waits for the disk."""
        if self._syncing is not None and (
            wait or len(self._next) >= MAX_WAITING or not self._syncer.busy
        ):
            group, self._syncing = self._syncing, None
            yield from self._end(group)
        now = perf_counter()
        if self._syncing is None and (wait or now >= self._started + GROUP_INTERVAL):
            self._next.paths.update(self._parts.start_checkpoint(now, force=wait))
            if self._next:
                group, self._next, self._started = self._next, _Group(), now
                yield from self._start(group)
        self._manifest.commit()
        if self._syncing is not None:
            self.due = perf_counter() + _POLL
        else:
            self.due = self._started + GROUP_INTERVAL if self._next else inf

    def flush(self) -> Published:
        """Takes every file through all the steps."""
        yield from self.advance(wait=True)
        while self._syncing is not None:
            yield from self.advance(wait=True)

    def _start(self, group: _Group) -> Published:
        bodies, group.bodies, records = group.bodies, [], []
        for body in bodies:
            if cause := self._prepare(body):
                body.discard()
                yield body, cause
                continue
            record = _record_of(body)
            records.append(record._replace(size=BEING_REPLACED) if body.replaces else record)
            self._manifest.set_gone(body.spec.url_digest, None)
            group.bodies.append(body)
        self._manifest.add_files(records)
        self._manifest.commit()
        group.paths |= {*self._new_folders, self._manifest.log}
        self._syncer.start(partial(self._write_and_rename, group))
        self._syncing, self._new_folders = group, set()

    def _prepare(self, body: PartialFile) -> str | None:
        """Creates the file's subfolder. Returns the cause if the file cannot have its name."""
        subfolder = body.spec.name.rpartition("/")[0]
        if subfolder and subfolder != self._last_subfolder:
            if not os.path.realpath(self._root + subfolder).startswith(self._root):
                return "its subfolder is a link that leads out of the folder"
            try:
                os.makedirs(self._root + subfolder, exist_ok=True)
            except OSError as error:
                return write_failure(error)
            self._last_subfolder = subfolder
        return FOREIGN if self._is_taken(body) else None

    def _is_taken(self, body: PartialFile) -> bool:
        return not body.replaces and os.access(self._root + body.spec.name, os.F_OK)

    def _write_and_rename(self, group: _Group) -> None:
        """Takes steps 2 and 3 on the other thread, so it leaves the manifest alone."""
        written = {}
        for body in group.bodies:
            try:
                written[body] = body.saved_path()
            except OSError as error:
                group.faults[body] = error
        self._syncer.sync([*written.values(), *group.paths])
        for body, path in written.items():
            try:
                if self._is_taken(body):  # during the sync
                    group.faults[body] = FOREIGN
                else:
                    os.replace(path, self._root + body.spec.name)
            except OSError as error:
                group.faults[body] = error

    def _end(self, group: _Group) -> Published:
        self._syncer.wait()
        self._parts.end_checkpoint()
        self._manifest.add_files(group.records)
        for body in group.faults:
            if not body.replaces:
                self._manifest.drop_file(clash_key(body.spec.name))
        self._manifest.commit()
        for body in group.bodies:
            if body not in group.faults:
                body.record_moved()
                self._add_folders(body.spec.name)
                if body.replaces:
                    self._next.records.append(_record_of(body))
                yield body, None
        for body, fault in group.faults.items():
            body.close()  # on a full disk the run ends here, and a part stays for the next
            cause = fault if isinstance(fault, str) else write_failure(fault)
            body.discard()
            yield body, cause

    def _add_folders(self, name: str) -> None:
        while name:
            name = name.rpartition("/")[0]
            self._next.paths.add(self._root + name)


def _record_of(body: PartialFile) -> FileRecord:
    spec = body.spec
    return FileRecord(
        clash_key(spec.name), spec.name, spec.digest, body.size, body.checksums, body.version
    )
