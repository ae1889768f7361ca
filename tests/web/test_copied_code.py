"""The JavaScript that the page gives, run in a browser against a server on another origin."""

import pytest

import letup
from tests.rig.scripted import reply, scripted

POLICY = letup.Policy(initial=0.01, retries=2, jitter="none", timeout=20, max_retry_after=5)
ALLOWED = {"Access-Control-Allow-Origin": "*", "Access-Control-Allow-Headers": "Idempotency-Key"}
CALL = """async ([code, url]) => {
    const address = URL.createObjectURL(new Blob([code], { type: "text/javascript" }));
    const { fetchWithRetry } = await import(address);
    return fetchWithRetry(url).then((response) => response.status, (error) => error.name);
}"""


@pytest.fixture
def call(browser):
    with (
        scripted(reply(200, {"Content-Type": "text/html"})) as site,
        browser.new_context() as context,
    ):
        page = context.new_page()
        page.goto(site.url)
        yield lambda url, **assumptions: page.evaluate(
            CALL, [letup.plan(POLICY, code="javascript", **assumptions)["code"], url]
        )


def test_a_get_is_retried(call):
    with scripted(reply(503, ALLOWED), reply(429, ALLOWED), reply(200, ALLOWED)) as server:
        assert (call(server.url), len(server.seen)) == (200, 3)


def test_a_post_keeps_its_key_through_the_preflight(call):
    def answer(handler):
        reply(200 if handler.command == "OPTIONS" else 503, ALLOWED)(handler)

    with scripted(answer) as server:
        assert call(server.url, method="POST", idempotency_key=True) == 503
    keys = [seen.headers["Idempotency-Key"] for seen in server.seen if seen.method == "POST"]
    assert keys[0]
    assert keys == [keys[0]] * 3


@pytest.mark.parametrize(("exposed", "attempts"), [("Retry-After", 1), ("Date", 3)])
def test_retry_after_is_obeyed_only_if_it_is_exposed_as_the_comment_says(call, exposed, attempts):
    headers = ALLOWED | {"Retry-After": "60", "Access-Control-Expose-Headers": exposed}
    with scripted(reply(503, headers)) as server:
        assert (call(server.url), len(server.seen)) == (503, attempts)
