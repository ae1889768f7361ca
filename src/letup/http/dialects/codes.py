"""The error codes that say more than their status does."""

import re

from letup.http.dialects.response import Meaning, Response

# If a response has several codes, the first meaning here applies.
_CODES = {
    Meaning.OUT_OF_CREDIT: {
        "OpenAI": """
            insufficient_quota credit_balance_exhausted billing_hard_limit_reached
            billing_not_active organization_spend_limit_exceeded project_spend_limit_exceeded
            organization_usage_limit_exceeded
        """,
        "Anthropic": "billing_error enforced_spend_limit_reached",
        "LiteLLM": "budget_exceeded",
    },
    Meaning.THROTTLED: {
        "OpenAI": "rate_limit_exceeded slow_down",
        "Anthropic": "rate_limit_error",
        "Stripe and others": "rate_limit rate_limited too_many_requests",
        "Google": "rateLimitExceeded userRateLimitExceeded",
        "MediaWiki": "maxlag ratelimited",
        "AWS": """
            Throttling ThrottlingException ThrottledException RequestThrottled
            RequestThrottledException EC2ThrottledException TooManyRequestsException SlowDown
            ProvisionedThroughputExceededException RequestLimitExceeded BandwidthLimitExceeded
            LimitExceededException TransactionInProgressException PriorRequestNotComplete
        """,
    },
    Meaning.OVERLOADED: {
        "OpenAI": "server_is_overloaded",
        "Anthropic": "overloaded_error",
        "Groq": "capacity_exceeded",
    },
    Meaning.TRANSIENT: {"AWS": "RequestTimeout RequestTimeoutException"},
}
_CODES_BY_MEANING = {
    meaning: frozenset(" ".join(services.values()).split()) for meaning, services in _CODES.items()
}
_JSON_PATHS = (
    "error.code",
    "error.type",
    "error.details.error_code",
    "error.errors.reason",
    "__type",
)
_STATUS_PATHS = ("error.code", "error.status", "error.status_code", "code", "status", "status_code")
_STATUS_OF_WORD = {
    **dict.fromkeys(("server_error", "api_error", "timeout_error", "internal_error"), 500),
    **dict.fromkeys(("authentication_error", "invalid_api_key", "invalid_auth"), 401),
}


def status_of_error(response: Response) -> int:
    """The status that an error in the body of a 2xx would have had, had it come in time.

    It is 400 for an error that does not say. A dialect's rule may still know that error.
    """
    for path in _STATUS_PATHS:
        for code in response.find(path):
            if re.fullmatch(r"[45][0-9][0-9](\.0)?", str(code)):
                return int(float(code))
    words = response.strings("error.type", "error.code")
    return next((_STATUS_OF_WORD[word] for word in words if word in _STATUS_OF_WORD), 400)


def meaning_of_codes(response: Response) -> Meaning | None:
    """The meaning of the error codes in a response's headers, JSON or XML, if any is known."""
    written = [
        response.headers.get("x-amzn-errortype", ""),
        response.headers.get("mediawiki-api-error", ""),
        *response.strings(*_JSON_PATHS),
        *re.findall(r"<Code>(\w+)</Code>", response.text),
    ]
    # AWS may write a code as `namespace#Code:url`.
    codes = {code.partition(":")[0].rpartition("#")[2] for code in written}
    return next((meaning for meaning, known in _CODES_BY_MEANING.items() if codes & known), None)
