import json
from base64 import urlsafe_b64encode

import pytest
from aiohttp.test_utils import make_mocked_request

from letup.proxy.credentials import credential_of


def jwt(**claims):
    parts = [urlsafe_b64encode(json.dumps(it).encode()).rstrip(b"=") for it in ({"a": 1}, claims)]
    return b".".join([*parts, b"signature"]).decode()


def credential(form, account, nonce, names=None):
    text = form.format(a=account, n=nonce, jwt=jwt(sub=account, jti=nonce))
    target, header = (text, {}) if text.startswith("/") else ("/", dict([text.split(": ", 1)]))
    headers = {"Idempotency-Key": nonce, "X-Signature": nonce, "Cookie": f"s={nonce}", **header}
    return credential_of(make_mocked_request("GET", target, headers), names)


@pytest.mark.parametrize(
    "form",
    [
        "Authorization: Bearer sk-{a}",
        "authorization: Basic {a}==",
        "Authorization: {a}",
        "Authorization: token {a}",
        'Authorization: Token token="{a}"',
        "Authorization: Bearer {jwt}",
        "Authorization: AWS4-HMAC-SHA256 Credential={a}/2027{n}/s3/aws4_request, Signature={n}",
        'Authorization: OAuth oauth_consumer_key="app", oauth_nonce="{n}", oauth_token="{a}"',
        'Authorization: Digest username="{a}", nonce="{n}", response="{n}"',
        "Authorization: SharedKey {a}:{n}=",
        *(f"{it}: {{a}}" for it in ("x-api-key", "api-key", "X-Goog-Api-Key", "PRIVATE-TOKEN")),
        *(f"{it}: {{a}}" for it in ("Ocp-Apim-Subscription-Key", "X-Shopify-Access-Token")),
        "/v1?key=AIza{a}&page_token={n}",
        "/v1?api_key={a}&key={n}&token={n}",
    ],
)
def test_an_accounts_requests_have_one_credential_and_another_accounts_another(form):
    first = credential(form, "alice", "01")
    assert first == credential(form, "alice", "02") != credential(form, "bob", "01")
    assert "alice" not in first


def test_a_key_is_the_same_in_either_header():
    assert credential("X-Api-Key: {a}", "k", "1") == credential(
        "Authorization: Bearer {a}", "k", "1"
    )


def test_named_headers_replace_the_usual_ones():
    names = frozenset({"x-tenant"})
    assert credential("X-Tenant: {a}", "a", "1", names) != credential(
        "X-Tenant: {a}", "b", "1", names
    )
    assert credential("X-Tenant: {a}", "a", "1") == ""
    assert credential("Authorization: Bearer {a}", "a", "1", names) == ""
