"""Real programs with no retries of their own. Each returns how many right answers it got."""

import os
import ssl
import subprocess
from contextlib import suppress

from tests.rig.programs import program

NODE_LOOP = """
for (const url of process.argv.slice(1)) {
  const response = await fetch(url);
  await response.arrayBuffer();
  console.log(response.status);
}
"""


def curl_loop(urls):
    outputs = [word for url in urls for word in ("-o", os.devnull, url)]
    return _count([program("curl"), "-s", "--noproxy", "*", "-w", "%{http_code}\n", *outputs])


def node_loop(urls):
    return _count([program("node"), "--input-type=module", "-e", NODE_LOOP, *urls])


def _count(command):
    return subprocess.check_output(command, text=True, timeout=100).split().count("200")


def openai_stream(url, prompts):
    import openai

    def ask(**request):
        with sdk.chat.completions.create(**request, stream=True) as chunks:
            return "".join(chunk.choices[0].delta.content or "" for chunk in chunks)

    with openai.OpenAI(base_url=f"{url}/v1", **_settings()) as sdk:
        return _right_answers(ask, prompts, openai.APIStatusError)


def anthropic_stream(url, prompts):
    import anthropic

    def ask(**request):
        with sdk.messages.stream(**request) as stream:
            return "".join(stream.text_stream)

    with anthropic.Anthropic(base_url=url, **_settings()) as sdk:
        return _right_answers(ask, prompts, anthropic.APIStatusError)


def _settings():
    import httpx2

    no_certificates = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # loading them takes long
    http = httpx2.Client(verify=no_certificates, trust_env=False, timeout=100)
    return {"api_key": "dummy", "max_retries": 0, "http_client": http}


def _right_answers(ask, prompts, error):
    right = 0
    for text, max_tokens in prompts:
        with suppress(error):
            messages = [{"role": "user", "content": text}]
            right += ask(model="any", messages=messages, max_tokens=max_tokens) == text.split()[0]
    return right
