"""The proxy's own answers: problem documents, as in RFC 9457."""

import json
from http import HTTPStatus
from math import ceil

from aiohttp import web

from letup.http.resending import DO_NOT_RETRY

MARK = "Letup-Proxy"
"""The header that each of the proxy's own answers has. Its value is the problem's `code`."""

_LONGEST_RETRY_AFTER = 2**31 - 1


class ProxyProblem(Exception):
    """Ends a request with an answer of the proxy's. `detail` must quote nothing of the request.

    Args:
        retry_after: The seconds after which the caller may try again.
        in_doubt: Whether the request may have had an effect, which a retry would repeat.
    """

    def __init__(
        self,
        status: int,
        code: str,
        detail: str,
        *,
        retry_after: float | None = None,
        in_doubt: bool = False,
    ) -> None:
        self.status, self.code, self.detail = status, code, detail
        self.retry_after, self.in_doubt = retry_after, in_doubt

    def response(self) -> web.Response:
        headers, detail = {MARK: self.code}, self.detail
        if self.retry_after is not None:
            seconds = ceil(min(self.retry_after, _LONGEST_RETRY_AFTER))
            headers["Retry-After"] = str(max(seconds, 1))
        if self.in_doubt:
            headers |= DO_NOT_RETRY  # the model APIs' SDKs would retry any 5xx
            detail += " The request may have taken effect, so it was not sent again."
        title = HTTPStatus(self.status).phrase
        fields = {"title": title, "status": self.status, "code": self.code, "detail": detail}
        # The model APIs' SDKs show only this member, or else that there was no body.
        body = json.dumps(fields | {"error": {"message": f"letup proxy: {detail}"}}).encode()
        return web.Response(
            status=self.status, headers=headers, body=body, content_type="application/problem+json"
        )


def upstream_down(retry_after: float) -> ProxyProblem:
    detail = "The upstream has been failing every request, so this one is held back."
    return ProxyProblem(503, "upstream_down", detail, retry_after=retry_after)
