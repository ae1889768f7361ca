"""The real openai and anthropic SDKs on a letup client, against mocks of their APIs."""

import asyncio
import json
from contextlib import suppress
from typing import Any, NamedTuple

import anthropic
import httpx2
import openai
import pytest

import letup
from tests.rig.model_api import AnthropicApi, OpenAiApi, Prompt, prompts
from tests.rig.scripted import cut, hang_up, reply, stall

UNIX_TIME = 1_741_079_100
JSON = {"Content-Type": "application/json"}
PROMPT, ANSWER = Prompt("hello", 10), reply(200, JSON, b'{"id": "1"}')
BULK = letup.Policy.preset("bulk")


class Sdk(NamedTuple):
    client: Any
    async_client: Any
    api: Any
    error: Any

    def connect(self, url, http, max_retries=0):
        client = self.async_client if isinstance(http, httpx2.AsyncClient) else self.client
        return client(base_url=url, api_key="dummy", http_client=http, max_retries=max_retries)

    def ask(self, client, prompt, **options):
        create = (client.chat.completions if self.api is OpenAiApi else client.messages).create
        messages = [{"role": "user", "content": prompt.text}]
        return create(model="any", messages=messages, max_tokens=prompt.max_tokens, **options)


@pytest.fixture(params=["openai", "anthropic"])
def sdk(request):
    if request.param == "openai":
        return Sdk(openai.OpenAI, openai.AsyncOpenAI, OpenAiApi, openai.APIError)
    return Sdk(anthropic.Anthropic, anthropic.AsyncAnthropic, AnthropicApi, anthropic.APIError)


def served(api, clock):
    def step(handler):
        answer, headers = api.answer(handler.seen.body, clock.now)
        headers |= {"Content-Type": "application/json", **api.quota_headers(UNIX_TIME + clock.now)}
        reply(answer.status, headers, json.dumps(answer.body).encode())(handler)

    return step


def events(*kinds):
    """A streamed answer. The kind `None` stands for an item, and any other for an error."""
    item = b'event: message_stop\ndata: {"type": "message_stop"}\n\n'
    error = b'event: error\ndata: {"type": "error", "error": {"type": "%b"}}\n\n'
    body = b"".join(error % kind.encode() if kind else item for kind in kinds)
    return reply(200, {"Content-Type": "text/event-stream"}, body)


def test_an_sdk_keeps_to_the_quotas_in_the_headers(sdk, serve):
    api, batch = sdk.api(500, 40_000, overloaded=0.05, latency=0), prompts(150)
    ideal = api.ideal_time(batch)
    with letup.testing.virtual_time() as clock:
        http = letup.http.httpx2.Client(BULK)
        with sdk.connect(serve(served(api, clock)).url, http) as client:
            for prompt in batch:
                sdk.ask(client, prompt)
    assert api.billed == {prompt.text: 1 for prompt in batch}
    assert api.statuses[529] > 0
    assert api.statuses[429] <= 2
    assert clock.now < ideal + 20  # the reserve is left over


@pytest.fixture
def no_sdk_backoff(monkeypatch):
    for module in (openai, anthropic):
        monkeypatch.setattr(module._base_client, "INITIAL_RETRY_DELAY", 0)


@pytest.mark.usefixtures("no_sdk_backoff")
class TestAnSdkWithItsOwnRetriesOn:
    @pytest.mark.parametrize(
        "failure",
        [502, hang_up, cut(b'{"id": "%b"}' % (b"1" * 500_000), headers=JSON)],
        ids=["502", "lost connection", "cut answer"],
    )
    def test_sends_a_prompt_in_doubt_once_and_the_next_as_usual(self, sdk, serve, failure):
        server = serve(failure, 429, ANSWER)
        http = letup.http.httpx2.Client(letup.Policy(retries=0))
        with sdk.connect(server.url, http, max_retries=2) as client:
            with pytest.raises(sdk.error):
                sdk.ask(client, PROMPT)
            assert len(server.seen) == 1
            assert sdk.ask(client, PROMPT).id == "1"  # the SDK retries a refusal

    @pytest.mark.parametrize("whose", ["letup's", "the SDK's"])
    def test_does_not_repeat_a_prompt_that_times_out(self, sdk, serve, whose):
        server, own = serve(stall), whose == "letup's"
        http = letup.http.httpx2.Client(letup.Policy(timeout=0.1 if own else None))
        with (
            sdk.connect(server.url, http, max_retries=2) as client,
            pytest.raises((sdk.error, TimeoutError)),
        ):
            sdk.ask(client, PROMPT, timeout=60 if own else 0.1)
        assert len(server.seen) <= 1  # on a slow machine the time may pass before it is read

    def test_keeps_the_tasks_apart(self, sdk, serve):
        def step(handler):
            is_retry = handler.headers["x-stainless-retry-count"] != "0"
            first = hang_up if b"lost" in handler.seen.body else reply(429)
            (ANSWER if is_retry else first)(handler)

        async def main():
            http = letup.http.httpx2.AsyncClient(letup.Policy(retries=0))
            async with sdk.connect(server.url, http, max_retries=2) as client:
                asked = [sdk.ask(client, Prompt(text, 10)) for text in ("lost", "busy")]
                return await asyncio.gather(*asked, return_exceptions=True)

        server = serve(step)
        lost, busy = asyncio.run(main())
        assert (isinstance(lost, sdk.error), busy.id, len(server.seen)) == (True, "1", 3)

    @pytest.mark.parametrize("key", ["the caller's", "the client's", "declared needless"])
    def test_repeats_only_what_is_safe(self, sdk, serve, key):
        server = serve(502, ANSWER)
        makes_keys = key == "the client's"  # a new one for each of the SDK's tries
        http = letup.http.httpx2.Client(letup.Policy(retries=0), idempotency_key=makes_keys)
        headers = {"Idempotency-Key": "order"} if key == "the caller's" else {}
        on = letup.http.Classifier(idempotent=key == "declared needless")
        with sdk.connect(server.url, http, max_retries=2) as client, suppress(sdk.error):
            letup.Guard(on=on, retries=0).call(sdk.ask, client, PROMPT, extra_headers=headers)
        assert len(server.seen) == (1 if makes_keys else 2)


@pytest.mark.parametrize("on_letup_client", [False, True])
def test_a_map_stops_when_the_credit_is_spent(sdk, serve, on_letup_client):
    server = serve(reply(429, body=b'{"error": {"type": "insufficient_quota"}}'))
    http = letup.http.httpx2.Client() if on_letup_client else None
    guard = letup.Guard(on=letup.http.classify, concurrency=1)
    with (
        sdk.connect(server.url, http) as client,
        guard.map(lambda prompt: sdk.ask(client, prompt), prompts(20)) as outcomes,
    ):
        assert isinstance(next(outcomes).error, sdk.error)
        assert not any(outcome.attempts for outcome in outcomes)
    assert len(server.seen) == 1


@pytest.mark.parametrize(
    ("kind", "verdict"),
    [
        ("overloaded_error", letup.Transient()),
        ("server_error", letup.Transient()),
        ("rate_limit_error", letup.Throttled()),
        ("insufficient_quota", letup.Fatal()),
        ("invalid_request_error", False),
    ],
)
def test_an_error_event_in_a_stream_is_classified(sdk, serve, kind, verdict):
    server = serve(events(kind))
    with sdk.connect(server.url, None) as client, pytest.raises(sdk.error) as raised:
        list(sdk.ask(client, Prompt("hello", 10), stream=True))
    assert letup.http.Classifier(idempotent=True)(raised.value) == verdict
    # Part of the answer may have been billed.
    assert not getattr(letup.http.classify(raised.value), "repeat", False)


@pytest.mark.parametrize(
    ("kinds", "requests"),
    [(["overloaded_error"], 2), (["server_error"], 1), ([None, "overloaded_error"], 1)],
)
def test_a_stream_is_repeated_only_if_its_first_event_is_a_refusal(sdk, serve, kinds, requests):
    server = serve(events(*kinds))
    guard = letup.Guard(on=letup.http.classify, retries=1, initial=0)
    with (
        sdk.connect(server.url, None) as client,
        pytest.raises(sdk.error),
        guard.stream(sdk.ask, client, Prompt("hello", 10), stream=True) as items,
    ):
        list(items)
    assert len(server.seen) == requests


def run_batch(api, batch, at_once=True):
    """Returns the virtual seconds that a batch takes, and the guard's statistics."""

    async def answer(request):
        answer, headers = api.answer(request.content, clock.now)
        headers |= api.quota_headers(UNIX_TIME + clock.now)
        await clock.asleep(answer.latency)
        return httpx2.Response(answer.status, headers=headers, json=answer.body)

    async def ask(prompt):
        body = {"messages": [{"content": prompt.text}], "max_tokens": prompt.max_tokens}
        (await client.post("http://api.test", json=body)).raise_for_status()

    async def ask_all():
        for group in [batch] if at_once else [[prompt] for prompt in batch]:
            await asyncio.gather(*map(ask, group))

    transport = httpx2.MockTransport(answer)
    client = letup.http.httpx2.AsyncClient(BULK, transport=transport)
    with letup.testing.virtual_time() as clock:
        asyncio.run(ask_all())
        return clock.now, client.guard_for("http://api.test").stats()


@pytest.mark.parametrize(
    ("kind", "requests", "tokens", "latency", "found"),
    [
        (OpenAiApi, 500, 90_000, 1, "about 90,000 tokens a minute"),
        (OpenAiApi, 300, 2_000_000, 0.2, "about 300 requests a minute"),
        (AnthropicApi, 500, 120_000, 5, "about 90,000 input tokens a minute"),
    ],
)
def test_a_batch_runs_at_the_limit_that_binds(kind, requests, tokens, latency, found):
    api, batch = kind(requests, tokens, overloaded=0.05, latency=latency), prompts(1000)
    ideal = api.ideal_time(batch)
    seconds, stats = run_batch(api, batch)
    assert api.billed == {prompt.text: 1 for prompt in batch}
    assert seconds <= 1.05 * ideal
    assert api.statuses[429] <= 10
    assert stats.found_limit == f"{found}, as its headers say"


def test_an_empty_bucket_is_used_as_it_refills():
    api = OpenAiApi(500, 90_000, overloaded=0, latency=0)
    api.buckets["requests"].level = 1
    seconds, _ = run_batch(api, [Prompt(f"{number}", 1) for number in range(10)], at_once=False)
    assert (api.statuses, seconds < 1.5) == ({200: 10}, True)
