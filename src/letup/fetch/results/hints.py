"""Names the flag that would help with a failure. Some causes already name theirs."""

from letup.fetch.redirects import SHARED

RAW = "--raw saves the bytes as they are sent."
GROWTH = "--max-size sets another limit, and --raw saves the bytes as they are sent."
CHECKSUM = "If the list's checksums are not those of its files, see --checksum."
UNFRAMED = "--expect any saves a body of no stated length without checking that it is whole."

_REPLACEMENT = "If the new content is right, delete the file, or add --expect any."
_ALIASES = "Look at that file. If it is right for all these rows, add --expect any."
_LOGIN = "If the server wants a token or a cookie, send it with -H 'Name: value' or --cookies."
_CONTENT = (
    "If the server wants a login, see --cookies and -H. --expect any saves whatever it sends."
)
_GONE = "--skip-permanent leaves these out of the next run."
_BY_STATUS = {401: _LOGIN, 403: _LOGIN, 404: _GONE, 410: _GONE}
_UNOFFICIAL_THROTTLING = (418, 420, 430, 509)


def for_status(status: int) -> str | None:
    """The hint for a status that is not retried."""
    if status in _UNOFFICIAL_THROTTLING:
        return f"If this is how the server throttles, add --throttle-status {status}."
    if status in _BY_STATUS or not (status == 202 or status >= 400):
        return _BY_STATUS.get(status)
    return f"If this status is temporary, add --retry-status {status}."


def for_content(cause: str) -> str | None:
    """The hint for a complete file that cannot be kept."""
    if cause.startswith(SHARED):
        return _ALIASES
    if cause.startswith("the new content"):
        return _REPLACEMENT
    return _CONTENT if cause.startswith("the content") else None


def for_withheld_credentials(origin: str) -> str:
    return f"{origin} got no secret header. If it may have them, add --allow-origin {origin}."


def for_throttling_403(origin: str) -> str:
    return (
        f"{origin} served files, and then turned to 403. "
        "If that is how it throttles, add --throttle-status 403."
    )
