"""Checks that redirects have led to a row's own file, and not to a login page or a placeholder."""

import re
from collections import OrderedDict

from letup.fetch.content import is_page
from letup.fetch.inputs.names import name_in, split_extension
from letup.fetch.inputs.sources import Warn
from letup.fetch.job import DownloadJob
from letup.fetch.kinds import Content, Kind
from letup.redaction import without_url_secrets

_LOGIN_URL = re.compile(r"(?:log|sign)[-_]?[io]n\b", re.I)
_PICTURE = r"(?:image|img|photo|picture|thumb(?:nail)?)"
_PLACEHOLDER = re.compile(
    rf"{_PICTURE}?(?:removed|deleted|gone|missing|unavailable|not(?:found|available)|placeholder)"
    rf"{_PICTURE}?|no{_PICTURE}(?:available)?"
)
"""The letters in the name of a file that a server gives in place of one that it no longer has."""
_SEVERAL_ROWS = 3
_REMEMBERED = 1000


class RedirectCheck:
    """Judges the files that came by a redirect."""

    def __init__(self, warn: Warn) -> None:
        self._warn: Warn | None = warn
        self._rows_by_target: OrderedDict[int, int] = OrderedDict()

    def fault(self, job: DownloadJob) -> str | None:
        """The cause, if the file is not the one that the row asked for."""
        if job.spec.checksums:
            return None
        if _led_to_login(job):
            return "the content is a login page that the URL redirects to"
        name = name_in(job.url)
        if _is_placeholder(job.url) and not _is_placeholder(job.spec.url):
            return f"the content is a placeholder, {name}, that the URL redirects to"
        if name != name_in(job.spec.url) and not is_page(job.body.head(), None):
            self._count(job)
        return None

    def _count(self, job: DownloadJob) -> None:
        """Warns once if several rows lead to one file. They may also be its other names."""
        counts, target = self._rows_by_target, hash(job.url)
        counts[target] = counts.pop(target, 0) + 1
        if counts[target] == _SEVERAL_ROWS and self._warn:
            self._warn(
                f"{job.spec.source}: line {job.spec.line} and others redirect to the same file, "
                f"{without_url_secrets(job.url)}, which may be a placeholder; --report lists them"
            )
            self._warn = None
        if len(counts) > _REMEMBERED:
            counts.popitem(last=False)


def _is_placeholder(url: str) -> bool:
    stem = split_extension(name_in(url))[0].lower()
    return bool(_PLACEHOLDER.fullmatch(re.sub(r"[-_. ]", "", stem)))


def _led_to_login(job: DownloadJob) -> bool:
    """Whether redirects have ended at a login page that the row did not ask for."""
    body = job.body
    if not is_page(body.head(), None) or _LOGIN_URL.search(job.spec.url):
        return False
    kind = Content.of_file(body.saved_path()).kind
    # Many pages have a login form in a corner, so that counts only at a login's address.
    at_login = bool(_LOGIN_URL.search(job.url.partition("?")[0]))
    return kind is Kind.LOGIN_PAGE or (kind is Kind.LOGIN_FORM and at_login)
