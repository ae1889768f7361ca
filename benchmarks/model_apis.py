"""2,000 prompts through the openai and anthropic SDKs, to a mock on loopback, in real time.

Each row has its own mock and its own client process. The rows mostly wait, so they run together.
"""

import asyncio
import logging
import socket
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import anthropic
import openai
from aiohttp import web

import letup
from benchmarks.table import print_table
from tests.rig.model_api import AnthropicApi, OpenAiApi, prompts

PROMPTS = 2000
REQUESTS_A_MINUTE, TOKENS_A_MINUTE = 1000, 600_000
AT_ONCE = 64  # as in the `bulk` preset
SDKS = {"openai": openai.AsyncOpenAI, "anthropic": anthropic.AsyncAnthropic}
APIS = {"openai": OpenAiApi, "anthropic": AnthropicApi}
SDK_RETRIES = {"SDK's own 2 retries": 2, "SDK's own, `max_retries=20`": 20}


async def send_batch(sdk: str, retries: str, url: str) -> int:
    """Returns how many prompts were lost."""
    if retries == "letup":
        http = letup.http.httpx2.AsyncClient(letup.Policy.preset("bulk"))
        client = SDKS[sdk](base_url=url, api_key="dummy", http_client=http, max_retries=0)
    else:
        client = SDKS[sdk](base_url=url, api_key="dummy", max_retries=SDK_RETRIES[retries])
    create = (client.chat.completions if sdk == "openai" else client.messages).create
    slots = asyncio.Semaphore(PROMPTS if retries == "letup" else AT_ONCE)

    async def ask(prompt):
        messages = [{"role": "user", "content": prompt.text}]
        async with slots:
            await create(model="any", messages=messages, max_tokens=prompt.max_tokens)

    async with client:
        results = await asyncio.gather(*map(ask, prompts(PROMPTS)), return_exceptions=True)
    return sum(result is not None for result in results)


def run_client(sdk: str, retries: str, url: str) -> int:
    logging.disable()
    return asyncio.run(send_batch(sdk, retries, url))


async def measure(pool: ProcessPoolExecutor, sdk: str, retries: str) -> list[object]:
    api, times = APIS[sdk](REQUESTS_A_MINUTE, TOKENS_A_MINUTE), []
    ideal = api.ideal_time(prompts(PROMPTS))

    async def answer(request):
        content = await request.read()
        times.append(time.monotonic())
        reply, headers = api.answer(content, times[-1] - times[0])
        headers |= api.quota_headers(time.time())
        await asyncio.sleep(reply.latency)
        times.append(time.monotonic())
        return web.json_response(reply.body, status=reply.status, headers=headers)

    runner = web.ServerRunner(web.Server(answer))
    await runner.setup()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        await web.SockSite(runner, listener).start()
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        lost = await asyncio.wrap_future(pool.submit(run_client, sdk, retries, url))
        await runner.cleanup()
    seconds, twice = times[-1] - times[0], sum(count > 1 for count in api.billed.values())
    refused = api.statuses[429] / api.statuses.total()
    pace = "" if lost else f", {seconds / ideal:.2f} x ideal"
    return [sdk, retries, lost, twice, f"{seconds:.0f} s{pace}", f"{refused:.1%}"]


async def main() -> None:
    rows = [(sdk, retries) for sdk in SDKS for retries in ("letup", *SDK_RETRIES)]
    with ProcessPoolExecutor(len(rows), get_context("spawn")) as pool:
        results = await asyncio.gather(*(measure(pool, *row) for row in rows))
    print_table(["SDK", "retries by", "lost", "billed twice", "time", "refused with 429"], results)


if __name__ == "__main__":
    asyncio.run(main())
