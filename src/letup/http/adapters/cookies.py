"""Brings a request's `Cookie` header up to date before a retry."""

from collections.abc import MutableMapping


def update_cookies(headers: MutableMapping[str, str], before: str, after: str) -> None:
    """Applies what changed in the client's jar, and keeps the cookies that the caller added.

    `before` and `after` are the jar's `Cookie` headers for the request's URL.
    """
    old, new = _pairs(before), _pairs(after)
    changed = {_name(pair) for pair in set(old) ^ set(new)}
    if not changed:
        return
    kept = [pair for pair in _pairs(headers.pop("Cookie", "")) if _name(pair) not in changed]
    if pairs := kept + [pair for pair in new if _name(pair) in changed]:
        headers["Cookie"] = "; ".join(pairs)


def _pairs(header: str) -> list[str]:
    return [pair.strip() for pair in header.split(";") if pair.strip()]


def _name(pair: str) -> str:
    return pair.partition("=")[0]
