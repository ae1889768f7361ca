"""The model API mock over HTTP, with streams as each SDK expects them."""

import json
import threading
import time
from contextlib import contextmanager

from tests.rig.model_api import OpenAiApi
from tests.rig.scripted import reply, scripted


def _openai_events(answer):
    def chunk(delta, finish_reason=None):
        choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
        return f"data: {json.dumps({'object': 'chat.completion.chunk', 'choices': [choice]})}\n\n"

    text = answer["choices"][0]["message"]["content"]
    return [*(chunk({"content": it}) for it in text), chunk({}, "stop"), "data: [DONE]\n\n"]


def _anthropic_events(answer):
    usage = {"input_tokens": 1, "output_tokens": 1}
    deltas = [{"type": "text_delta", "text": it} for it in answer["content"][0]["text"]]
    events = [
        {"type": "message_start", "message": answer | {"content": [], "usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        *({"type": "content_block_delta", "index": 0, "delta": it} for it in deltas),
        {"type": "content_block_stop", "index": 0},
        {"type": "message_stop"},
    ]
    return [f"event: {it['type']}\ndata: {json.dumps(it)}\n\n" for it in events]


@contextmanager
def model_server(api):
    """Serves a `ModelApi`, and yields its URL. The API's clock starts at the first request."""
    events_of = _openai_events if isinstance(api, OpenAiApi) else _anthropic_events
    lock, starts = threading.Lock(), []

    def step(handler):
        with lock:
            starts.append(time.monotonic())
            answer, headers = api.answer(handler.seen.body, starts[-1] - starts[0])
            headers |= api.quota_headers(time.time())
        if answer.status != 200 or not json.loads(handler.seen.body).get("stream"):
            time.sleep(answer.latency)
            headers["Content-Type"] = "application/json"
            return reply(answer.status, headers, json.dumps(answer.body).encode())(handler)
        headers |= {"Content-Type": "text/event-stream", "Transfer-Encoding": "chunked"}
        handler.send(200, headers, b"")
        events = events_of(answer.body)
        for event in map(str.encode, events):
            time.sleep(answer.latency / len(events))
            handler.wfile.write(b"%x\r\n%b\r\n" % (len(event), event))
        return handler.wfile.write(b"0\r\n\r\n")

    with scripted(step) as server:
        yield server.url
