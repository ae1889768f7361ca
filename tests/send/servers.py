"""Steps for the scripted server that batches of requests need."""

import json

from tests.rig.scripted import reply


def numbered(count, start=0):
    return [{"n": number} for number in range(start, start + count)]


def answer(status, body, headers=None):
    return reply(status, headers, json.dumps(body).encode())


def echo(handler):
    reply(200, body=handler.seen.body)(handler)


def by_number(steps, otherwise=echo):
    """Picks the step by the body's `n`."""

    def step(handler):
        chosen = steps.get(json.loads(handler.seen.body)["n"], otherwise)
        (reply(chosen) if isinstance(chosen, int) else chosen)(handler)

    return step


def numbers_seen(server):
    return sorted(json.loads(seen.body)["n"] for seen in server.seen)


def keys_seen(server):
    return [seen.headers["Idempotency-Key"] for seen in server.seen]
