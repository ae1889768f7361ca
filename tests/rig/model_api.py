"""A mock of OpenAI's and Anthropic's APIs, with their token buckets, headers and errors.

It has no I/O and no clock, so tests run it in virtual time and the benchmark serves it over HTTP.
"""

import json
import random
from collections import Counter
from datetime import UTC, datetime
from email.utils import formatdate
from math import ceil, floor
from typing import NamedTuple

CHARACTERS_PER_TOKEN = 4


class Prompt(NamedTuple):
    text: str
    max_tokens: int


class Reply(NamedTuple):
    latency: float
    status: int
    body: dict


def prompts(count, seed=0):
    """Distinct prompts of about 800 tokens on average. One in a hundred is five times that."""
    draw = random.Random(seed)
    return [
        Prompt(
            f"{number} ".ljust(CHARACTERS_PER_TOKEN * ceil(draw.lognormvariate(6.3, 0.85)), "x"),
            draw.choice([50, 100, 200, 450]),
        )
        for number in range(count)
    ]


class Bucket:
    """Holds a minute's allowance, and refills continuously."""

    def __init__(self, limit):
        self.limit, self.rate, self.level, self.time = limit, limit / 60, limit, 0.0

    def refill(self, now):
        self.level = min(self.level + (now - self.time) * self.rate, self.limit)
        self.time = now

    def wait_for(self, amount):
        return (amount - self.level) / self.rate


class ModelApi:
    """Limits requests and tokens a minute, and answers a share of requests with a 529.

    `billed` counts the completions of each prompt, and `statuses` the responses.
    """

    def __init__(self, requests, tokens, overloaded=0.02, latency=1.0, seed=0):
        self.buckets = {
            name: Bucket(limit) for name, limit in self.limits(requests, tokens).items()
        }
        self.overloaded, self.latency, self.draw = overloaded, latency, random.Random(seed)
        self.billed, self.statuses = Counter(), Counter()

    def ideal_time(self, batch):
        """When the last prompt could start at the earliest, plus a typical latency."""
        costs = [self.costs(prompt) for prompt in batch]
        waits = [
            it.wait_for(sum(cost[name] for cost in costs)) for name, it in self.buckets.items()
        ]
        return max(0, *waits) + self.latency

    def answer(self, content, now):
        """Returns the reply to a request's body, and its headers. Time starts at 0."""
        request = json.loads(content)
        prompt = Prompt(request["messages"][0]["content"], request["max_tokens"])
        for bucket in self.buckets.values():
            bucket.refill(now)
        costs, headers = self.costs(prompt), {}
        wait, short = max((it.wait_for(costs[name]), name) for name, it in self.buckets.items())
        if self.draw.random() < self.overloaded:
            reply = Reply(0.02, 529, self.error("overloaded_error", "Overloaded"))
        elif wait > 0:
            reply = Reply(0.02, 429, self.throttled(short, wait))
            headers["retry-after"] = str(ceil(wait))
        else:
            for name, bucket in self.buckets.items():
                bucket.level -= costs[name]
            self.billed[prompt.text] += 1
            latency = self.latency * self.draw.lognormvariate(0, 0.3)
            reply = Reply(latency, 200, self.completion(prompt))
        self.statuses[reply.status] += 1
        return reply, headers

    def error(self, kind, message, **fields):
        return {"type": "error", "error": {"type": kind, "message": message, **fields}}


class OpenAiApi(ModelApi):
    """One bucket of tokens is charged for the prompt and `max_tokens`."""

    def limits(self, requests, tokens):
        return {"requests": requests, "tokens": tokens}

    def costs(self, prompt):
        tokens = len(prompt.text) // CHARACTERS_PER_TOKEN + prompt.max_tokens
        return {"requests": 1, "tokens": tokens}

    def quota_headers(self, unix_time):
        headers = {}
        for name, bucket in self.buckets.items():
            reset = bucket.wait_for(bucket.limit)
            headers[f"x-ratelimit-limit-{name}"] = str(bucket.limit)
            headers[f"x-ratelimit-remaining-{name}"] = str(floor(bucket.level))
            text = f"{reset * 1000:.0f}ms" if reset < 1 else f"{reset:.3f}s"
            headers[f"x-ratelimit-reset-{name}"] = text
        return headers

    def throttled(self, bucket, wait):
        message = f"Rate limit reached on {bucket} per min. Please try again in {wait:.3f}s."
        return self.error(bucket, message, code="rate_limit_exceeded")

    def completion(self, prompt):
        message = {"role": "assistant", "content": prompt.text.split()[0]}
        return {"choices": [{"index": 0, "message": message, "finish_reason": "stop"}]}


class AnthropicApi(ModelApi):
    """Input and output have a bucket each. Tokens are rounded to 1,000, and times to a second."""

    def limits(self, requests, tokens):
        shares = {"input-tokens": tokens * 3 // 4, "output-tokens": tokens // 4}
        return {"requests": requests, **shares}

    def costs(self, prompt):
        tokens = len(prompt.text) // CHARACTERS_PER_TOKEN
        return {"requests": 1, "input-tokens": tokens, "output-tokens": prompt.max_tokens}

    def quota_headers(self, unix_time):
        headers = {"date": formatdate(unix_time, usegmt=True)}
        for name, bucket in self.buckets.items():
            remaining = floor(bucket.level) if name == "requests" else round(bucket.level, -3)
            full = datetime.fromtimestamp(ceil(unix_time + bucket.wait_for(bucket.limit)), UTC)
            headers[f"anthropic-ratelimit-{name}-limit"] = str(bucket.limit)
            headers[f"anthropic-ratelimit-{name}-remaining"] = f"{remaining:.0f}"
            headers[f"anthropic-ratelimit-{name}-reset"] = f"{full:%Y-%m-%dT%H:%M:%SZ}"
        return headers

    def throttled(self, bucket, wait):
        return self.error("rate_limit_error", f"This request would exceed your {bucket} limit.")

    def completion(self, prompt):
        content = [{"type": "text", "text": prompt.text.split()[0]}]
        return {"type": "message", "role": "assistant", "content": content}
