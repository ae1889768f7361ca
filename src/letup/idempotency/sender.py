"""Says which parts of a request show who sent it, and to which tenant.

An application may tell its users apart by any header. So every header counts, but those known to
describe one delivery of the request. A repeat that differs in a part that counts is refused. It is
never run as a new request, so a harmless header that is missing here cannot cause a second effect.
"""

import re
from collections.abc import Container, Iterator, Mapping
from typing import NamedTuple

from letup.redaction import is_secret_name

_DELIVERY_HEADER = re.compile(
    r"""
    # The connection, the body and the client's software
    connection | keep-alive | proxy-connection | te | trailer | transfer-encoding | upgrade | expect
    | http2-settings | early-data | cache-control | pragma | priority | dnt | accept(-.*)?
    | content-.* | sec-(ch|fetch)-.* | (.*-)?user-agent | (x-)?idempotency-.*
    # Proxies. The hosts that they forward are read apart.
    | via | forwarded | x-(original-)?forwarded-(for|by|proto|protocol|scheme|ssl|port|server)
    | x-scheme | cdn-loop | x-varnish | x-timer | x-envoy-(?!original).* | x-haproxy-.*
    | cf-(ray|visitor|ip.*) | cloudfront-.* | x-amz-cf-id | fastly-(ff|client|ssl) | x-vercel-id
    | fly-(region|forwarded-.*) | x-azure-(ref|requestchain.*) | x-arr-log-id | x-client-port
    | x-(request|queue)-start | .*(-|client|socket)ip
    # Tracing, and what SDKs say of each attempt
    | .*(request|correlation|invocation|unique)-?id | newrelic | x-newrelic-.* | x-datadog-.*
    | x-instana-.* | x-dynatrace | sw8(-.*)? | request-context | x-stainless-.* | amz-sdk-.*
    | x-goog-api-client
    | (.*-)?(b3|baggage|(trace|span)(id|parent|state)?|telemetry)(-.*)?
    | (.*-)?(retry|retries|attempts?|timeout|deadline|date|time|timestamp|nonce)(-.*)?
    """,
    re.VERBOSE,
)
_BALANCER_COOKIE = re.compile(
    r"""
    awsalb.* | awselb.* | gci?lb | aslbsa.* | bigipserver.* | nsc_.* | ingresscookie | __cf.*
    | _cfuvid | ak_bmsc | bm_s[vz] | .*(affinity|sticky|balancer|haproxy).*
    | (server|srv|route|backend)[_-]?(id|name|used)? | (.*[_-])?lb([_-].*|id|cookie)?
    """,
    re.VERBOSE,
)
_TENANT_WORD = re.compile("tenant|org|account|customer|company|team|workspace|project|shop|site")
_USER_WORD = re.compile(r"user|login|sess|remember|cert|oidc|^u?id$")
_INTERNAL_HOST = re.compile(r"[^.]*|[\d.:]+|\[.*")


class Trait(NamedTuple):
    """A part of a request that a repeat must also have.

    Attributes:
        name: What it is, as a log names it. With `value`, it is part of the stored format.
        may_be_added: Whether a repeat may have it although the first request did not.
    """

    name: str
    value: str
    may_be_added: bool = False


def traits(headers: Mapping[str, str], ignore: Container[str], verified: bool) -> Iterator[Trait]:
    """Yields the host, and the headers and cookies that count.

    Args:
        headers: The request's headers, with names in lower case.
        ignore: The lower-case names of further headers and cookies that do not count.
        verified: Whether `caller` knows the user, whose credentials may then be renewed.
    """
    headers = {name: value for name, value in headers.items() if name not in ignore}
    yield Trait("host", " ".join(_hosts(headers)))
    for name, value in headers.items():
        if name in ("host", "x-forwarded-host", "cookie") or _DELIVERY_HEADER.fullmatch(name):
            continue
        if value and not (verified and _is_credential(name)):
            yield Trait(f"header {name}", value)
    for name, value in _cookies(headers.get("cookie", "")):
        if name in ignore or _BALANCER_COOKIE.fullmatch(name):
            continue
        if _TENANT_WORD.search(name):
            yield Trait(f"cookie {name}", value)
        elif not verified:
            # A balancer's cookie may have any name, and comes with the response that was retried.
            yield Trait(f"cookie {name}", value, may_be_added=not _is_credential(name))


def _is_credential(name: str) -> bool:
    return is_secret_name(name) or bool(_USER_WORD.search(name))


def _hosts(headers: Mapping[str, str]) -> list[str]:
    """The hosts that the request was addressed to, from the client's on."""
    hosts = re.findall(r'(?i)\bhost="?([^";,]+)', headers.get("forwarded", ""))
    hosts += re.findall(r"[^\s,]+", headers.get("x-forwarded-host", ""))
    # A proxy that forwards the client's host may put the address of any one backend in `Host`.
    if not (hosts and _INTERNAL_HOST.fullmatch(headers.get("host", ""))):
        hosts.append(headers.get("host", ""))
    return list(dict.fromkeys(re.sub(r"\.?(:80|:443)?$", "", host.lower()) for host in hosts))


def _cookies(header: str) -> Iterator[tuple[str, str]]:
    """Each cookie's name in lower case, and its value. A comma may join two `Cookie` headers."""
    for pair in re.split(r";|,(?=\s*+[\w.-]++=)", header):
        name, _, value = pair.strip().partition("=")
        if name or value:
            yield name.lower(), value
