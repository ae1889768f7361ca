"""Reads a line that is a whole request, in the batch form of one of the large model providers."""

from typing import Any

METHODS = ("POST", "GET", "PUT", "PATCH", "DELETE", "HEAD", "OPTIONS", "QUERY")
FIELDS = frozenset({"custom_id", "method", "url", "body", "metadata"})
"""Those of OpenAI's form, which Mistral and others use too, and `metadata`."""

_OTHER_FORMS = {"params": "custom_id", "request": "key", "modelInput": "recordId"}
"""The field of the body and that of the id, for Anthropic, for Gemini and for Bedrock."""


def body_field(fields: dict[str, Any]) -> str:
    """The name of the field that holds the body, if the line is a whole request."""
    for body, name in _OTHER_FORMS.items():
        if not (isinstance(fields.get(body), dict) and fields.keys() <= {body, name, "metadata"}):
            continue
        # Other APIs have a field `params` or `request` too, so that alone shows no batch line.
        if body == "params" and name not in fields:
            continue
        if body == "request" and "contents" not in fields[body]:
            continue
        return body
    return "body"


def id_field(fields: dict[str, Any]) -> str:
    return _OTHER_FORMS.get(body_field(fields), "custom_id")


def is_request(fields: dict[str, Any]) -> bool:
    """Whether a line looks like a whole request, and not like a body with a field such as `url`."""
    if "url" not in fields:
        return ("custom_id" in fields and "body" in fields) or body_field(fields) != "body"
    return (
        str(fields.get("method")).strip().upper() in METHODS
        or ("custom_id" in fields and ("body" in fields or fields.keys() <= FIELDS))
        or (fields.keys() <= FIELDS and isinstance(fields.get("body"), dict | list))
    )


def keeps_metadata_back(body: dict[str, Any]) -> bool:
    """Whether a body's `metadata` is a note for the results, as in a request to a model.

    It must be sent where the API has such a field: at other services, with OpenAI's `store`, and
    as Anthropic's `user_id`.
    """
    metadata = body["metadata"]
    is_user = isinstance(metadata, dict) and metadata.keys() == {"user_id"}
    return ("model" in body or "contents" in body) and not (body.get("store") or is_user)
