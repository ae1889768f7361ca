"""Says which credential a request carries, as a hash that is the same for all of its requests.

To take two credentials for one only slows them down. To take one for many would pass its limit. So
only what is known to name an account counts, and no signature, nonce or cookie does.
"""

import json
import re
from base64 import urlsafe_b64decode
from contextlib import suppress
from functools import lru_cache
from hashlib import blake2s

from aiohttp import web

_USUAL_NAME = re.compile(
    r"authorization|appid|(?:.*[-_])?"
    r"(?:(?:api|rapidapi|subscription|functions|auth)[-_]?key|(?:api|access|auth|private)[-_]?token)"
)
_SIGNER = re.compile(
    r'\b(?:credential|oauth_consumer_key|oauth_token|token|username|keyid|id)="?([^",/\s]+)', re.I
)
_PARAMETERS = re.compile(r'\w=(?:"|[^=\s])')
_JWT = re.compile(r"eyJ[\w-]*\.(eyJ[\w-]*)\.[\w-]*")
_ACCOUNT_CLAIMS = ("iss", "sub", "azp", "client_id")


def credential_of(request: web.BaseRequest, names: frozenset[str] | None) -> str:
    """Returns the hash, or "" for none. `names` replace the usual headers and query parameters."""
    found = [value for name, value in request.headers.items() if _counts(name, names)]
    if not found and "?" in request.raw_path:
        found = [
            value
            for name, value in request.query.items()
            if _counts(name, names) or (names is None and _is_googles(name, value))
        ]
    text = "\n".join(sorted(set(map(_account_in, found))))
    return text and blake2s(text.encode(errors="replace"), digest_size=12).hexdigest()


@lru_cache(256)
def _counts(name: str, names: frozenset[str] | None) -> bool:
    return bool(_USUAL_NAME.fullmatch(name.lower())) if names is None else name.lower() in names


def _is_googles(name: str, value: str) -> bool:
    """Whether it is a key of Google's, whose name other APIs use for data."""
    return name == "key" and value.startswith("AIza")


def _account_in(value: str) -> str:
    """The part of a credential that stays the same, without its scheme."""
    scheme, _, rest = value.partition(" ")
    token = rest.strip() or scheme
    if jwt := _JWT.fullmatch(token):  # some clients sign a new one for each request
        with suppress(ValueError, RecursionError):
            claims = json.loads(urlsafe_b64decode(jwt[1] + "=="))
            return json.dumps([claims.get(name) for name in _ACCOUNT_CLAIMS])
    if not rest or scheme.lower() in ("bearer", "basic"):
        return token
    if _PARAMETERS.search(token):  # as in AWS's signatures, OAuth 1 and Digest
        return " ".join([scheme, *_SIGNER.findall(token)])
    return token.partition(":")[0]  # as in `SharedKey account:signature`
