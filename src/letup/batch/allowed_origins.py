"""The origins that `--allow-origin` names: those that may get the user's credentials."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase

from letup.batch.urls import BadRow, address
from letup.errors import bad_value

_WILDCARD = "letup-wildcard"


class AllowedOrigins:
    """A set of origins. It is false if it is empty.

    Each is given as `https://example.com`, or as a host alone, which means https.
    `https://*.example.com` stands for every host below that one, and `*` for every origin.

    Raises:
        PolicyError: One of them is not an origin.
    """

    def __init__(self, given: str | Iterable[str] = ()) -> None:
        texts = [given] if isinstance(given, str) else given
        words = [word for text in texts for word in text.replace(",", " ").split()]
        self._patterns = [_pattern(word) for word in words]

    def __bool__(self) -> bool:
        return bool(self._patterns)

    def __contains__(self, origin: str) -> bool:
        return any(fnmatchcase(origin, pattern) for pattern in self._patterns)


def _pattern(text: str) -> str:
    if text == "*":
        return text
    url = text if "://" in text else f"https://{text}"
    try:
        origin = address(re.sub(r"(?<=://)\*(?=\.)", _WILDCARD, url, count=1)).origin
    except BadRow:
        fix = "give an origin such as https://example.com or https://*.example.com"
        raise bad_value("allow_origin", text, fix) from None
    return origin.replace("[", "[[]").replace(_WILDCARD, "*")
