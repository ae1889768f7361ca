"""Checks that redirects have led to a row's own file, and not to a login page or a placeholder."""

import re

from letup.fetch.content import is_page
from letup.fetch.inputs.checksums import file_digest
from letup.fetch.inputs.names import name_in, split_extension
from letup.fetch.inputs.spec import digest_of_url
from letup.fetch.job import DownloadJob
from letup.fetch.kinds import Content, Kind
from letup.fetch.storage.folder import Folder
from letup.fetch.storage.headers import server_filename
from letup.fetch.storage.ranges import resource_of

SHARED = "the content may be a placeholder, as several URLs redirect to it"

_LOGIN_URL = re.compile(r"(?:log|sign)[-_]?[io]n\b", re.I)
_PICTURE = r"(?:image|img|photo|picture|thumb(?:nail)?)"
_PLACEHOLDER = re.compile(
    rf"{_PICTURE}?(?:removed|deleted|gone|missing|unavailable|not(?:found|available)|placeholder)"
    rf"{_PICTURE}?|no{_PICTURE}(?:available)?"
)
"""The letters in the name of a file that a server gives in place of one that it no longer has."""
_LARGEST_PLACEHOLDER = 1_000_000


def redirect_fault(job: DownloadJob) -> str | None:
    """The cause, if the file shows by itself that it is not the one that the row asked for."""
    if _led_to_login(job):
        return "the content is a login page that the URL redirects to"
    if _is_placeholder(job.url) and not _is_placeholder(job.spec.url):
        return f"the content is a placeholder, {name_in(job.url)}, that the URL redirects to"
    return None


def substitute_fault(job: DownloadJob, folder: Folder) -> str | None:
    """The cause, if a small file of another name may not stand for the row's.

    One such redirect cannot be told from a rename. So the file is saved for one URL only, and never
    in place of a file that the row's URL used to serve itself.
    """
    spec, body, target = job.spec, job.body, name_in(job.url)
    if body.size > _LARGEST_PLACEHOLDER:
        return None
    if name_in(spec.url) in (target, server_filename(job.headers)):
        return None
    if folder.is_copy(spec.name, body):
        return None
    if spec.stored and spec.stored.resource == resource_of(spec.url):
        return f"the new content is another file, {target}, so the old file stays"
    if _last_part(spec.name) == target:
        return None
    first = _saved_earlier(job, folder) or folder.names.claim_content(
        f"{file_digest(body.saved_path(), 'sha256')}/{digest_of_url(job.url).hex()}", spec
    )
    return first and f"{SHARED}; only {first} has it"


def _saved_earlier(job: DownloadJob, folder: Folder) -> str | None:
    """The name under which an earlier run saved this file for another URL that led to it."""
    urls = (job.spec.url_digest, digest_of_url(job.url))
    for record in folder.files_from(resource_of(job.url), job.body.size):
        is_its_own = _last_part(record.name) == name_in(job.url)
        if is_its_own or folder.names.listed_url(record.url) in urls:
            continue
        if folder.is_copy(record.name, job.body):
            return record.name
    return None


def _last_part(name: str) -> str:
    return name.rpartition("/")[2]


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
