"""Resolves clashes between file names.

A name belongs to the row whose file already has it, or else to the first row that wants it. So the
same list always gives the same names. A failed download does not reserve its name, which lets a
corrected URL use that name in the next run.

A name that the list gives is not altered to make way for an earlier run's file, which would then
pass for the row's. The row fails until that file is deleted.
"""

from collections.abc import Callable
from enum import Enum

from letup.database import temporary_database
from letup.fetch.inputs.names import clash_key, with_hash
from letup.fetch.inputs.spec import DIGEST_SIZE, SHORT_HASH, DownloadSpec
from letup.fetch.storage.manifest import FileRecord, Manifest

_FOLDER = b""  # the owner of a subfolder's name, where a file's has a row's digest
_NOBODY = b"-"
_MEMORY = 5_000_000
_CLAIM_WEIGHT = 170


class NameConflict(Enum):
    """Why a row gets no file name. The value is the cause that users read."""

    REPEAT = "repeats an earlier row"
    REPEATED_ID = "an earlier row has the same id, and another URL"
    REPEATED_WITH_CHECKSUM = "repeats an earlier row, but with another checksum"
    NO_SUBFOLDER = "an earlier row's file has the name of its subfolder"
    SAVED_FOR_ANOTHER = (
        "an earlier run saved another URL under this name: delete that file, or see --id if the "
        "URL was only renewed"
    )
    NO_FREE_NAME = "other rows have taken every name for this URL"


def _hashed_key(name: str, digest: bytes) -> str:
    return clash_key(with_hash(name, digest.hex()[:SHORT_HASH]))


class NameRegistry:
    """The file and subfolder names that this run has assigned.

    `exists` says whether the folder has a file of some name. With `ids_take_over`, a row with an id
    owns the file of its name, even if an earlier run recorded that file for some URL.

    Attributes:
        displaced: The latest row that could not have its name, as an earlier run's file has it.
    """

    def __init__(
        self, manifest: Manifest, exists: Callable[[str], bool], *, ids_take_over: bool
    ) -> None:
        self._manifest, self._exists, self._ids_take_over = manifest, exists, ids_take_over
        self._claims: dict[str, bytes] = {}
        self._room = _MEMORY
        self._db = temporary_database("claims (key PRIMARY KEY, owner)", cache_megabytes=32)
        self._execute = self._db.cursor().execute
        self.displaced: DownloadSpec | None = None

    def assign(self, spec: DownloadSpec) -> FileRecord | NameConflict | None:
        """Sets the row's final name, and returns the manifest's record of that file, if any."""
        if spec.digest != spec.url_digest:
            listed_with = self._claim(f"/id/{spec.digest.hex()}", spec.url_digest)
            if listed_with not in (None, spec.url_digest):
                return NameConflict.REPEATED_ID
        known = self._choose_name(spec)
        if not spec.checksums:
            return known
        # Only the first row's checksum is checked, so a repeat must have the same.
        key = f"/checksum/{','.join(spec.checksums)}/{spec.name}"
        if known is not NameConflict.REPEAT:
            self._claim(key, spec.digest)
        elif self._claim(key, _NOBODY) != spec.digest:
            return NameConflict.REPEATED_WITH_CHECKSUM
        return known

    def has_file(self, name: str, digest: bytes) -> bool:
        """Whether an earlier run saved a file for a row with this name and digest."""
        manifest = self._manifest
        if not manifest.has_files:
            return False
        records = map(manifest.file, (clash_key(name), _hashed_key(name, digest)))
        return any(it and it.url == digest for it in records) or bool(manifest.filename(digest))

    def claim_content(self, content: str, spec: DownloadSpec) -> str | None:
        """Gives some content to the row's URL, or returns the name that it has for another URL."""
        owner = self._claim(f"/content/{content}", spec.url_digest + spec.name.encode())
        if owner is None or owner.startswith(spec.url_digest):
            return None
        return owner[DIGEST_SIZE:].decode()

    def listed_url(self, digest: bytes) -> bytes:
        """The digest of the URL that this run has for a row's id. Any other digest is returned."""
        return self._owner(f"/id/{digest.hex()}") or digest

    def _choose_name(self, spec: DownloadSpec) -> FileRecord | NameConflict | None:
        wanted, digest = spec.name, spec.digest
        if spec.pattern is not None:  # the name comes with the response
            repeats = self._claim(f"/pattern/{digest.hex()}/{wanted}", digest) is not None
            return NameConflict.REPEAT if repeats else None
        subfolder = wanted.rpartition("/")[0]
        while subfolder:
            if self._claim(clash_key(subfolder), _FOLDER) not in (None, _FOLDER):
                return NameConflict.NO_SUBFOLDER
            subfolder = subfolder.rpartition("/")[0]
        has_files = self._manifest.has_files
        record = self._earlier_file(spec) if has_files else None
        if record and (owner := self._claim(record.key, digest)) in (None, digest):
            spec.name = record.name
            return record if owner is None else NameConflict.REPEAT
        for length in (0, SHORT_HASH, 2 * DIGEST_SIZE):
            name = with_hash(wanted, digest.hex()[:length]) if length else wanted
            key = clash_key(name)
            record = self._manifest.file(key) if has_files else None
            is_given = spec.name_given and not length
            if record and record.url != digest and is_given and self._owner(key) is None:
                if self._exists(record.name):
                    return NameConflict.SAVED_FOR_ANOTHER
                record = None
            if record is not None and record.url != digest:
                self.displaced = spec
            elif (owner := self._claim(key, digest)) in (None, digest):
                spec.name = name
                return record if owner is None else NameConflict.REPEAT
        return NameConflict.NO_FREE_NAME

    def _earlier_file(self, spec: DownloadSpec) -> FileRecord | None:
        """The file that an earlier run saved for this row, under its name or one with a hash."""
        manifest, owners = self._manifest, (spec.digest, spec.url_digest)
        plain = manifest.file(clash_key(spec.name))
        if plain is not None and plain.url in owners:
            return plain
        own = _hashed_key(spec.name, spec.digest)
        if (record := manifest.file(own)) and record.url in owners:
            return record
        if spec.digest == spec.url_digest:
            return None
        of_url = _hashed_key(spec.name, spec.url_digest)
        if (record := manifest.aliased_file(own) or manifest.file(of_url)) and record.url in owners:
            manifest.add_alias(own, record.key)
            return record
        return plain if plain and self._ids_take_over and len(plain.url) == DIGEST_SIZE else None

    def _owner(self, key: str) -> bytes | None:
        spilled = self._execute("SELECT owner FROM claims WHERE key = ?", (key,)).fetchone()
        return bytes(spilled[0]) if spilled else self._claims.get(key)

    def _claim(self, key: str, owner: bytes) -> bytes | None:
        """Gives a free key to `owner`, or returns who has it. The first keys stay in memory."""
        if (earlier := self._claims.get(key)) is not None:
            return earlier
        if self._room > 0:
            self._room -= _CLAIM_WEIGHT + len(key)
            self._claims[key] = owner
        elif not self._execute("INSERT OR IGNORE INTO claims VALUES (?, ?)", (key, owner)).rowcount:
            (earlier,) = self._execute("SELECT owner FROM claims WHERE key = ?", (key,)).fetchone()
        return earlier

    def close(self) -> None:
        self._db.close()
