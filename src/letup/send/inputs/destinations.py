"""Says where a line's request goes, and keeps it at the origins that the user has named."""

import re
from functools import lru_cache

from letup.batch.allowed_origins import AllowedOrigins
from letup.batch.urls import Address, BadRow, address, is_url, resolve
from letup.errors import InputError

_ENDPOINT = re.compile(
    r"(?:/chat)?/completions|/embeddings|/responses|/moderations|/images/(?:generations|edits)"
)


class Destinations:
    """The origins that one input may reach.

    They are that of `--url`, and the `allowed` ones. If the user names none, the lines choose, but
    only one origin may get a credential.

    Attributes:
        several: Whether the URLs that passed the check have more than one origin.
    """

    def __init__(
        self, base_url: str | None, allowed: AllowedOrigins, *, has_credential: bool
    ) -> None:
        self.base_url, self._allowed, self._has_credential = base_url, allowed, has_credential
        self._home = address(base_url).origin if base_url else None
        self._first: str | None = None
        self.several = False

    def is_foreign(self, url: str) -> bool:
        """Whether the URL leaves the origins that the user has named. Raises `BadRow`."""
        origin = address_of(url, self.base_url).origin
        named = bool(self.base_url or self._allowed)
        return named and origin != self._home and origin not in self._allowed

    def check(self, url: str) -> None:
        """Raises `BadRow` for a line that may not be sent, or `InputError` if none may."""
        origin = address_of(url, self.base_url).origin
        if self.is_foreign(url):
            raise BadRow(f"its url is at another origin, which needs --allow-origin {origin}")
        if self._has_credential and not (self.base_url or self._allowed):
            self._home = self._home or origin
            if origin != self._home:
                raise InputError(
                    f"-H may hold a credential, and the requests go to both {self._home} and "
                    f"{origin}: name each origin that may have it with --allow-origin"
                )
        self._first = self._first or origin
        self.several |= origin != self._first


@lru_cache(maxsize=16)
def address_of(url: str, base_url: str | None) -> Address:
    """Where a line's request goes. Raises `BadRow` if its URL is not valid."""
    if is_url(url):
        return address(url)
    if base_url is None:
        raise BadRow("the line has no full URL: give --url")
    base = address(base_url)
    if not url or (url.startswith("/") and base.url.partition("?")[0].endswith(url)):
        return base
    if url.startswith("/v1/") and _ENDPOINT.fullmatch(url[3:]):
        return address(_with_endpoint(base.url, url[3:]))._replace(login=base.login)
    joined = address(resolve(base.url, url))
    return joined._replace(login=base.login) if joined.origin == base.origin else joined


def _with_endpoint(base: str, endpoint: str) -> str:
    """Where a server that imitates OpenAI has an endpoint, as under an Azure deployment.

    OpenAI's batch lines always say `/v1/...`, so `--url` has the real prefix and query.
    """
    origin_and_path, mark, query = base.partition("?")
    *origin, path = origin_and_path.split("/", 3)
    prefix = re.sub(rf"(?:{_ENDPOINT.pattern})?/*$", "", f"/{path}", count=1)
    if prefix == f"/{path}".rstrip("/"):  # it names no endpoint, so it may be any page under /v1
        prefix = re.sub(r"(?<=/v1)/.*", "", prefix) or "/v1"
    return "/".join(origin) + prefix + endpoint + mark + query
