"""One rule for each service whose errors take more than a table of codes to read."""

import re
from math import inf

from letup.http.dialects.codes import meaning_of_codes
from letup.http.dialects.response import DialectSignal, Meaning, Response
from letup.http.headers.retry_after import seconds

_GITHUB_SECONDARY_WAIT = 60.0  # what GitHub asks for when it sends no Retry-After
_WAIT_IN_MESSAGE = re.compile(r"(?:[Tt]ry again in|[Rr]etry (?:after|in)) ([0-9][0-9.hms]*)( \w+)?")


def _anthropic_billing(response: Response) -> DialectSignal | None:
    """Finds Anthropic's two errors about money, which have the code of any bad request."""
    spent = "^Your credit balance is too low|^You have reached your specified .{0,20}usage limits"
    return DialectSignal(Meaning.OUT_OF_CREDIT) if response.mentions(spent) else None


def _openai_request_too_large(response: Response) -> DialectSignal | None:
    """Finds OpenAI's 429 for a prompt that is larger than the whole quota."""
    return DialectSignal(Meaning.FINAL) if response.mentions("^Request too large for ") else None


def _gemini_daily_quota(response: Response) -> DialectSignal | None:
    """Finds a spent daily quota, for which Gemini still gives a `retryDelay` of seconds."""
    quotas = response.strings("error.details.violations.quotaId")
    return (
        DialectSignal(Meaning.THROTTLED, inf) if any("PerDay" in name for name in quotas) else None
    )


def _github_secondary_limit(response: Response) -> DialectSignal | None:
    if response.status in (403, 429) and response.mentions("secondary rate limit"):
        return DialectSignal(Meaning.THROTTLED, _GITHUB_SECONDARY_WAIT)
    return None


def _discord_forbidden(response: Response) -> DialectSignal | None:
    """Makes Discord's 403 final. It throttles only with 429, and bans for repeated 403s."""
    from_discord = "x-ratelimit-bucket" in response.headers
    return DialectSignal(Meaning.FINAL) if response.status == 403 and from_discord else None


def _s3_slow_down(response: Response) -> DialectSignal | None:
    """Reads S3's 503 as throttling, as a HEAD and the downloader get no body with the code."""
    from_s3 = response.headers.get("server") == "AmazonS3"
    return DialectSignal(Meaning.THROTTLED) if response.status == 503 and from_s3 else None


def _envoy_overloaded(response: Response) -> DialectSignal | None:
    """Finds a request that Envoy dropped at its limit of connections or requests."""
    return DialectSignal(Meaning.THROTTLED) if "x-envoy-overloaded" in response.headers else None


def _graphql_throttled(response: Response) -> DialectSignal | None:
    """Finds the 200 with which Shopify and GitHub throttle. With data, a part has run."""
    codes = response.strings("errors.extensions.code", "errors.type")
    if {"THROTTLED", "RATE_LIMITED", "RATE_LIMIT"}.isdisjoint(codes) or any(response.find("data")):
        return None
    needed = response.number("extensions.cost.requestedQueryCost")
    available = response.number("extensions.cost.throttleStatus.currentlyAvailable")
    rate = response.number("extensions.cost.throttleStatus.restoreRate")
    if needed is None or available is None or not rate:
        return DialectSignal(Meaning.THROTTLED)
    return DialectSignal(Meaning.THROTTLED, max(needed - available, 0) / rate)


def is_declined_card(response: Response) -> bool:
    """Whether it is Stripe's 402, which concerns one payment and not the account."""
    return "card_error" in response.strings("error.type")


def _declined_card(response: Response) -> DialectSignal | None:
    return DialectSignal(Meaning.FINAL) if is_declined_card(response) else None


def _error_code(response: Response) -> DialectSignal | None:
    meaning = meaning_of_codes(response)
    return meaning and DialectSignal(meaning)


_RULES = (
    _anthropic_billing,
    _openai_request_too_large,
    _gemini_daily_quota,
    _github_secondary_limit,
    _discord_forbidden,
    _s3_slow_down,
    _envoy_overloaded,
    _graphql_throttled,
    _declined_card,
    _error_code,
)


def signal_of_error(response: Response) -> DialectSignal | None:
    """What the first rule that knows this error makes of it."""
    return next(filter(None, (rule(response) for rule in _RULES)), None)


def signal_of_success(response: Response) -> DialectSignal | None:
    """The throttling that the headers of a 200 show."""
    return _error_code(response) if "mediawiki-api-error" in response.headers else None


def wait_in_body(response: Response) -> float | None:
    """The seconds that an error's body asks to wait, in a field or in its message."""
    for delay in response.strings("error.details.retryDelay"):  # Google's RetryInfo
        return seconds(delay, {})
    for path in ("retry_after", "parameters.retry_after"):  # Discord and Cloudflare; Telegram
        if (wait := response.number(path)) is not None:
            return wait
    for message in response.strings("error.message"):  # OpenAI and Azure
        if found := _WAIT_IN_MESSAGE.search(message):
            amount, word = found[1].rstrip("."), (found[2] or "").strip()
            if amount[-1] in "hms" or word in ("second", "seconds"):
                return seconds(amount, {})
    return None
