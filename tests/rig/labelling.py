"""The model API mock over HTTP, labelling support tickets. It reports usage, and keeps the bill."""

import csv
import json
import random
import threading
import time
from contextlib import contextmanager
from zlib import crc32

from tests.rig.model_api import CHARACTERS_PER_TOKEN, OpenAiApi
from tests.rig.scripted import reply, scripted

LABELS = ("billing", "bug", "account", "other")
MODEL = "small"
LONG_ANSWER = 60
"""The tokens that one answer in 40 needs. As many again are no JSON when they are first asked."""
PROMPT = {
    "model": MODEL,
    "max_tokens": 20,
    "messages": [
        {
            "role": "user",
            "content": 'Label ticket {{id}}. Answer in JSON, as in {"label": "bug"}.\n\n{{text}}',
        }
    ],
}
_WORDS = ["invoice", "crash", "login", "twice,", '"refund"', "café", "slow\n", "since", "Monday"]


def tickets(count, seed=0):
    draw = random.Random(seed)
    texts = (" ".join(draw.choices(_WORDS, k=draw.randint(5, 60))) for _ in range(count))
    return [{"id": f"{number:06}", "text": text} for number, text in enumerate(texts, 1)]


def write_csv(path, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


class LabellingApi(OpenAiApi):
    """`input_tokens` and `output_tokens` are what it has billed."""

    input_tokens = output_tokens = 0

    def completion(self, prompt):
        number = crc32(prompt.text.encode())
        content, needed = json.dumps({"label": LABELS[number // 40 % len(LABELS)]}), 7
        if number % 40 == 0:
            needed = LONG_ANSWER
        elif number % 40 == 1 and self.billed[prompt.text] == 1:
            content = "I think that this is about billing."
        is_cut = needed > prompt.max_tokens
        usage = {
            "prompt_tokens": len(prompt.text) // CHARACTERS_PER_TOKEN + 8,
            "completion_tokens": min(needed, prompt.max_tokens),
        }
        self.input_tokens += usage["prompt_tokens"]
        self.output_tokens += usage["completion_tokens"]
        message = {"role": "assistant", "content": content[:12] if is_cut else content}
        choice = {"message": message, "finish_reason": "length" if is_cut else "stop"}
        return {"choices": [choice], "usage": usage}

    def cost(self, input_price, output_price):
        return (self.input_tokens * input_price + self.output_tokens * output_price) / 1e6


@contextmanager
def labelling_api(requests=1_000_000, tokens=1_000_000_000, latency=0.005, overloaded=0.0):
    """Yields the API, with its `url` and the requests that it has `seen`."""
    api, lock = LabellingApi(requests, tokens, overloaded, latency), threading.Lock()
    began = time.monotonic()

    def step(handler):
        if (model := json.loads(handler.seen.body)["model"]) != MODEL:
            error = api.error("invalid_request_error", f"The model {model} does not exist")
            return reply(404, body=json.dumps(error).encode())(handler)
        with lock:
            answer, headers = api.answer(handler.seen.body, time.monotonic() - began)
            headers |= api.quota_headers(time.time())
        time.sleep(answer.latency)
        return reply(answer.status, headers, json.dumps(answer.body).encode())(handler)

    with scripted(step) as server:
        api.url, api.seen = f"{server.url}/v1/chat/completions", server.seen
        yield api
