"""Lets one test run on Redis and on a file."""

from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import pytest

both_kinds = pytest.mark.parametrize("kind", ["redis", "file"])


class StoreFile(NamedTuple):
    """A file in the place of a server. `patch` is undone when the test ends."""

    url: str
    patch: pytest.MonkeyPatch


@contextmanager
def store_file(folder):
    (folder / "limits.db").touch()  # so that it has a status from the start
    with pytest.MonkeyPatch.context() as patch:
        yield StoreFile(str(folder / "limits.db"), patch)


def alias_of(store, name):
    """Another address of a store, for which a process opens a connection of its own."""
    if not isinstance(store, StoreFile):
        return f"{store.url}?client_name={name}"
    link = Path(store.url).with_name(name)
    link.symlink_to(store.url)
    return link
