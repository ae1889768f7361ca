"""Eight programs with no retries share a limit that nobody states. The benchmark times them."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.rig.model_api import AnthropicApi, OpenAiApi, prompts
from tests.rig.model_server import model_server
from tests.rig.nginx import nginx
from tests.rig.proxy import proxy
from tests.rig.proxy_callers import anthropic_stream, curl_loop, node_loop, openai_stream

pytestmark = pytest.mark.slow


def answers(calls, work):
    with ThreadPoolExecutor(8) as threads:
        return sum(threads.map(lambda n: calls[n % len(calls)](work[n::8]), range(8)))


def test_curl_and_node_get_every_answer():
    with nginx(files=40, size=100, rate=15, burst=1) as site, proxy(site.url) as running:
        urls = [it.replace(site.url, running.url) for it in site.urls("rate")]
        assert answers([curl_loop, node_loop], urls) == 40
        assert site.statuses()[429]


@pytest.mark.parametrize(
    ("kind", "call"), [(OpenAiApi, openai_stream), (AnthropicApi, anthropic_stream)]
)
def test_an_sdks_streams_all_arrive_and_are_billed_once(kind, call):
    api = kind(3000, 10**8, overloaded=0.05, latency=0.05)
    api.buckets["requests"].level = 10
    with model_server(api) as url, proxy(url) as running:
        assert answers([lambda share: call(running.url, share)], prompts(80)) == 80
    assert list(api.billed.values()) == [1] * 80
    assert api.statuses[529]
