"""A service that counts its effects, and fails before or after them as a gateway would show it."""

import json
import random
import re
import threading
from collections import Counter, defaultdict

from tests.rig.scripted import cut, garble, hang_up, reply

TIME_LIMIT = 0.5
"""The most that a caller or a gateway allows the one order whose answer takes longer."""

JSON = {"Content-Type": "application/json"}
HTML = {"Content-Type": "text/html"}
EVENTS = {"Content-Type": "text/event-stream"}
SOON = {"Retry-After": 0}
PAGE = b"<!doctype html><title>Back soon</title>"
ANSWER = json.dumps({"id": "1", "object": "charge", "ContactId": "1", "done": "yes"}).encode()


def _error(status, code, headers=JSON):
    return reply(status, headers, json.dumps({"error": {"code": code, "message": "No"}}).encode())


def _too_late(handler):
    handler.server.stopping.wait(TIME_LIMIT * 1.5)
    reply(200, JSON, ANSWER)(handler)


def _cut_with_no_length(handler):
    handler.send(200, {**JSON, "Connection": "close"}, ANSWER[:20])
    hang_up(handler)


_ANSWERED = reply(200, JSON, ANSWER)
REFUSALS = [
    reply(429),
    reply(429, SOON),
    reply(425),
    _error(529, "overloaded_error"),
    _error(498, "capacity_exceeded"),
    _error(402, 402, JSON | SOON),
    _error(200, 429),
    reply(503, SOON),
]
# Each of these says by its definition that the request was not acted on.
REJECTIONS = sorted({*range(400, 499), 501, 505, 511, 521, 523, 525, 526, 529} - {408})
AMBIGUOUS_STATUSES = sorted(set(range(400, 600)) - set(REJECTIONS))
AMBIGUOUS = [
    *(hang_up, garble, _too_late, cut(ANSWER, headers=JSON), _cut_with_no_length),
    *(reply(status) for status in (408, 500, 502, 503, 504)),
    reply(503, JSON, b'{"message": "Service Unavailable"}'),
    reply(503, HTML | SOON, PAGE),
    reply(503, JSON | SOON | {"Via": "1.1 cache"}, b"{}"),
    reply(503, SOON, b"upstream connect error or disconnect/reset before headers"),
    reply(500, {"X-Should-Retry": "true"}),
    *(reply(200, JSON), reply(200, JSON, b" \n"), reply(200, HTML, PAGE)),
    *(_error(200, 502), _error(200, 503), _error(200, "server_error")),
    reply(200, EVENTS, b'data: {"choices": [1]}\n\ndata: {"error": {"code": 429}}\n\n'),
]
LATE_ORDER = AMBIGUOUS.index(_too_late)


class Service:
    """A step for the scripted server. Each request names an order, as in `order17`.

    The seed, the order and the number of its try choose the fault, so threads change nothing. The
    first orders meet each listed fault once, and the others a random mix.

    Attributes:
        effects: How often each order was carried out.
        keys: The idempotency keys that came with each order.
    """

    def __init__(self, seed, *, honours_keys):
        self._seed, self._honours_keys, self._lock = seed, honours_keys, threading.Lock()
        self._done = set()
        self.tries, self.effects, self.keys = Counter(), Counter(), defaultdict(set)

    def __call__(self, handler):
        body = handler.seen.body.decode()
        order = int(re.search(r"order(\d+)", body)[1])
        token = re.search(r'"ClientToken": "(.*?)"', body)
        key = token[1] if token else handler.headers["Idempotency-Key"]
        with self._lock:
            self.tries[order] += 1
            self.keys[order].add(key)
            acts, step = self._draw(order)
            if acts and not (self._honours_keys and key and key in self._done):
                self.effects[order] += 1
                self._done.add(key)
        step(handler)

    def _draw(self, order):
        """Whether this try is acted on, and what its caller gets."""
        draw = random.Random(f"{self._seed} {order} {self.tries[order]}")
        if self.tries[order] == 1 and order < len(AMBIGUOUS):
            return True, AMBIGUOUS[order]
        if order - len(AMBIGUOUS) in range(len(REFUSALS)):
            refused = self.tries[order] == 1
            return (False, REFUSALS[order - len(AMBIGUOUS)]) if refused else (True, _ANSWERED)
        headers = draw.choice([{}, HTML | SOON])
        match draw.choices(["answer", "refusal", "rejection", "status", "fault"], [4, 3, 1, 2, 2])[
            0
        ]:
            case "refusal":
                return False, draw.choice(REFUSALS)
            case "rejection":  # a 401 would stop a batch
                return False, reply(draw.choice([it for it in REJECTIONS if it != 401]), headers)
            case "status":
                return draw.random() < 0.7, reply(draw.choice(AMBIGUOUS_STATUSES), headers)
            case "fault":
                acts, step = draw.random() < 0.7, draw.choice(AMBIGUOUS)
                if step is not _too_late:
                    return acts, step
        return True, _ANSWERED
