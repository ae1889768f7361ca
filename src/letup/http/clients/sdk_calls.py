"""Reads from an error's traceback which request botocore or Stripe's SDK was making.

Their errors do not hold the request, and both add a key of their own where the caller gave none.
"""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from letup.http.clients.introspection import frames_of, part

# Most AWS APIs send every operation as a POST, so only its name shows that it changes nothing.
_AWS_READS = re.compile(r"(Batch)?(Get|List|Describe|Head)[A-Z]|(Query|Scan)$")


class SdkCall(NamedTuple):
    """One call of an SDK.

    Attributes:
        method: The HTTP method that says whether it is idempotent.
        key: Its idempotency key or token, if it has one that is known.
        earlier_tries: Whether the SDK may have retried it under a key.
    """

    method: str | None
    key: str = ""
    earlier_tries: bool = False


def sdk_call(error: object) -> SdkCall | None:
    """The call that raised this error, or `None` if it is not of these SDKs."""
    for (module, function), frame in frames_of(error):
        if (module, function) == ("botocore.client", "_make_api_call"):
            return _aws_call(frame.f_locals)
        if module == "stripe._api_requestor" and function.startswith("request"):
            return _stripe_call(frame.f_locals)
    name = part(error, "operation_name")
    return _aws_call({"operation_name": name}) if isinstance(name, str) else None


def _aws_call(variables: Mapping[str, Any]) -> SdkCall:
    if _AWS_READS.match(variables.get("operation_name", "")):
        return SdkCall("GET")
    request = variables.get("request_dict", {})
    if not (tokens := part(variables.get("operation_model"), "idempotent_members")):
        return SdkCall(request.get("method"))
    # An operation with a token creates or starts something, even if it is sent as a PUT.
    key = " ".join(str(variables["api_params"].get(name, "")) for name in tokens).strip()
    return SdkCall("POST", key, request.get("context", {}).get("retries", {}).get("attempt") != 1)


def _stripe_call(variables: Mapping[str, Any]) -> SdkCall:
    options = variables.get("options") or {}
    retries = options.get("max_network_retries")
    if retries is None:
        retries = part(part(variables.get("self"), "_options"), "max_network_retries")
    key = options.get("idempotency_key") or (options.get("headers") or {}).get("Idempotency-Key")
    return SdkCall(str(variables.get("method")).upper(), key or "", bool(retries))
