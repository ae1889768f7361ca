"""Reads botocore's errors, which hold their response as a dictionary, without importing it."""

from collections.abc import Mapping

from letup.http.clients.introspection import part
from letup.http.dialects.response import Response


def aws_response(error: object) -> Response | None:
    """The response of a `ClientError`, with its error code in the header that AWS has for it."""
    parsed = part(error, "response")
    if not isinstance(parsed, Mapping) or part(error, "operation_name") is None:
        return None
    metadata = parsed.get("ResponseMetadata") or {}
    code = (parsed.get("Error") or {}).get("Code") or ""
    headers = {**metadata.get("HTTPHeaders", {}), "x-amzn-errortype": str(code)}
    status = metadata.get("HTTPStatusCode")
    return Response(status if isinstance(status, int) else 400, headers)
