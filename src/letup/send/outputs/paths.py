"""Finds the journal of a file of results, and refuses a name under which they cannot be written."""

import os
from contextlib import suppress
from pathlib import Path

from letup.batch.text_files import STDIN, source_name
from letup.errors import InputError
from letup.tables.writing import WRITERS

_ENDINGS = (*WRITERS, ".jsonl", ".ndjson", ".json")
"""Names that differ only in these endings are the same results in other formats."""
_NOT_WRITTEN = (".xls", ".xlsm", ".xlsb", ".ods", ".csv.gz", ".tsv.gz")


def checked_output(output: Path, input_name: str | None) -> Path:
    """The real path of the results, unless writing there would destroy something."""
    real = Path(os.path.realpath(output))
    if str(output) == STDIN or (output.exists() and not output.is_file()):
        raise InputError(f"the results need a file, and {output} is not one")
    if output.name.lower().endswith(_NOT_WRITTEN):
        raise InputError(f"cannot write {output}: end it in {', '.join(WRITERS)} or .jsonl")
    if not real.parent.is_dir():
        raise InputError(f"cannot write {output}: its folder does not exist")
    with suppress(OSError):
        if input_name and os.path.samestat(real.stat(), _status(input_name)):
            raise InputError(f"the results would overwrite the input {source_name(input_name)}")
    with suppress(OSError):
        if real.stat().st_size and not (journal := journal_path(real)).exists():
            raise InputError(
                f"{output} exists, but not {journal.name}, which says what was sent: "
                "put that beside it, with any -wal file, to go on, or give -o a new name"
            )
    return real if output.is_symlink() else output


def _status(name: str) -> os.stat_result:
    return os.stat(0 if name == STDIN else name)  # noqa: PTH116


def journal_path(output: Path) -> Path:
    """The journal that has the name of these results, or of the same in another format."""
    own = output.with_name(f"{output.name}.journal")
    if own.exists() or output.suffix.lower() not in _ENDINGS:
        return own
    others = [
        it
        for it in output.parent.glob("*.journal")
        if Path(it.stem).stem == output.stem and Path(it.stem).suffix.lower() in _ENDINGS
    ]
    if len(others) > 1:
        names = " or ".join(sorted(it.name for it in others))
        raise InputError(f"{output} could be the results of {names}: move one of them elsewhere")
    return others[0] if others else own
