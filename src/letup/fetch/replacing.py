"""Decides whether a download may take the place of a file that is in the folder."""

import re

from letup.fetch.inputs.spec import Version
from letup.fetch.kinds import Content, Kind

_STAYS = "so the old file stays"

_BAD_PAGES = (Kind.LOGIN_PAGE, Kind.LOGIN_FORM, Kind.ERROR_PAGE)
_NO_FILE = (Kind.EMPTY, Kind.ERROR, Kind.MESSAGE, *_BAD_PAGES)
"""What servers send with a 200 in place of a file."""
_SHRUNK = 4
_HTML_NAME = re.compile(r"\.[sx]?html?$", re.I)


def replacement_fault(
    old: Content, new: Content, name: str, stored: Version | None, version: Version
) -> str | None:
    """The cause, if `new` is empty, cut or of the wrong kind beside `old`.

    `stored` is what the server said of the old file, if that is known to be an earlier version of
    the new one. `version` is what it says now.
    """
    if old.kind is Kind.EMPTY:
        return None
    kind = new.kind
    relabelled = stored and stored.content_type not in (None, version.content_type)
    if kind in (Kind.TEXT, Kind.XML) and relabelled and version.content_type == "text/html":
        kind = Kind.PAGE
    # A good file may look like an error, as a report with a list of errors does.
    alike = kind is old.kind and not (kind in _NO_FILE and new.size < old.size / _SHRUNK)
    if not alike and not _may_change(old.kind, kind, name, stored is not None):
        was = "" if kind in _NO_FILE else f", and not {old.kind.value} as before"
        return f"the new content is {kind.value}{was}, {_STAYS}"
    whole = new.is_whole()
    # Some whole files lack the end too, as a photo does that has a video after it.
    if whole is False and (version.unframed or (kind is old.kind and old.is_whole() is not False)):
        return f"the new content is cut short, {_STAYS}"
    if version.unframed and not whole and _may_be_cut(old, new, stored):
        return f"the new content has no stated length and may be cut short, {_STAYS}"
    return None


def _may_change(old: Kind, new: Kind, name: str, same_file: bool) -> bool:
    if new in _NO_FILE:
        return False
    if new is Kind.PAGE:
        return old in _BAD_PAGES or (not same_file and bool(_HTML_NAME.search(name)))
    return not same_file or old in _NO_FILE


def _may_be_cut(old: Content, new: Content, stored: Version | None) -> bool:
    """Judges a body that only the close of its connection has ended."""
    if stored is not None and not stored.unframed:
        return True  # the server can state a length
    ends_mid_line = new.kind is not Kind.BINARY and not new.end.endswith(b"\n")
    return new.size < old.size or (ends_mid_line and old.end.endswith(b"\n"))
