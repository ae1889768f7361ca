"""Reads botocore's errors, which hold their response as a dictionary, without importing it."""

import re
from collections.abc import Mapping

from letup.core.http_semantics import IDEMPOTENT_METHODS
from letup.http.clients.faults import Fault, fault_of
from letup.http.clients.introspection import frames_of, part
from letup.http.dialects.response import Response

# Most AWS APIs send every operation as a POST, so only its name shows that it changes nothing.
_READS = re.compile(r"(Batch)?(Get|List|Describe|Head)[A-Z]|(Query|Scan)$")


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


def is_repeatable_aws_call(error: object) -> bool:
    """Whether the AWS operation that failed was never sent, only reads, or is like a PUT."""
    name, method = part(error, "operation_name"), None
    for place, frame in frames_of(error):
        if place == ("botocore.client", "_make_api_call"):
            if fault_of(error) is Fault.NOT_SENT:
                return True
            name = frame.f_locals.get("operation_name")
            method = frame.f_locals.get("request_dict", {}).get("method")
    return method in IDEMPOTENT_METHODS or (isinstance(name, str) and bool(_READS.match(name)))
