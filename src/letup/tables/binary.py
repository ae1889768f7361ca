"""What the readers of Parquet and xlsx share. Each needs a library that is an extra."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

from letup.errors import quoted
from letup.tables.text import Unreadable

PARQUET, ZIP = b"PAR1", b"PK\x03\x04"
"""The first four bytes of a Parquet file, and of a workbook."""


@contextmanager
def copied(stream: IO[bytes]) -> Iterator[IO[bytes]]:
    """Copies a stream to a temporary file, since both formats keep their index at the end."""
    from shutil import copyfileobj
    from tempfile import TemporaryFile

    with TemporaryFile() as file:
        copyfileobj(stream, file)
        file.seek(0)
        yield file


def missing_extra(kind: str, package: str, extra: str) -> str:
    return f"{kind} needs the extra letup[{extra}]: run pip install {package}"


@contextmanager
def explained(kind: str, package: str, extra: str) -> Iterator[None]:
    """Explains a missing library, and the many kinds of error that a damaged file gives."""
    try:
        yield
    except ImportError:
        raise Unreadable(missing_extra(kind, package, extra)) from None
    except MemoryError:
        raise Unreadable("a part of it is too large for the memory") from None
    except Unreadable:
        raise
    except Exception as error:
        raise Unreadable(f"it is damaged, or is not {kind}: {quoted(str(error), 200)}") from None
