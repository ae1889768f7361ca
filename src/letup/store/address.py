"""Tells the path of a file from the URL of a server."""

import os
import re
from pathlib import Path

from letup.errors import PolicyError

_SCHEMES = ("redis://", "rediss://", "unix://")
_LIKE_A_URL = re.compile(r"(?![A-Za-z]:[\\/])/*[^\\/]*:|.*:[^\\/]*@")
"""Matches a colon in the first name, unless that is a drive, and a password before a host."""
_LIKE_A_PATH = re.compile(r"[\\/]|\.(db|sqlite3?)$", re.IGNORECASE)


def locate(source: object) -> object:
    """Returns the absolute `Path` of a file, a URL without spaces around it, or a client as it is.

    Raises:
        PolicyError: It may be a host or a mistyped URL. As a file, it would not be shared with
            other machines, and nobody would notice. It is not quoted, as it may hold a password.
    """
    if not isinstance(source, str | os.PathLike):
        return source
    text = os.fsdecode(source)
    if isinstance(source, str) and (text := text.strip()).lower().startswith(_SCHEMES):
        return text
    if _LIKE_A_URL.match(text) or (isinstance(source, str) and not _LIKE_A_PATH.search(text)):
        raise PolicyError(
            "the store's address cannot be read: give a file such as limits.db or ./limits, "
            "or a URL such as redis://host:6379/0, rediss://host or unix:///path"
        )
    return Path(os.path.expanduser(text)).absolute()  # noqa: PTH111 (`Path` may raise instead)
