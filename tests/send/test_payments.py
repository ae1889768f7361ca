"""Both halves together: `letup send`, a proxy that drops responses, and the middleware."""

import http.client
import random
import threading
from collections import Counter
from contextlib import closing

from tests.idempotency.servers import payments, wait_until
from tests.rig.scripted import hang_up, reply, scripted

PAYMENTS, KILLS = 1000, 20


def test_1000_payments_with_dropped_responses_and_20_kills_make_1000_charges(batch, tmp_path):
    draw, lock = random.Random(0), threading.Lock()
    dropped, victims = [], []

    def proxy(handler):
        """It also kills the client, at the worst moment: between a charge and its response."""
        with closing(http.client.HTTPConnection(api.url.removeprefix("http://"))) as upstream:
            upstream.request("POST", "/charges", handler.seen.body, dict(handler.headers))
            response = upstream.getresponse()
            body = response.read()
        with lock:
            if victims and len(server.seen) >= victims[0][0]:
                victims.pop()[1].kill()
            drop = draw.random() < 0.1
        if drop:
            dropped.append(body)
            return hang_up(handler)
        headers = {name: it for name, it in response.getheaders() if name != "content-length"}
        return reply(response.status, headers, body)(handler)

    batch.write(*({"order": number} for number in range(PAYMENTS)))
    flags = ("--idempotent", "--concurrency", 8, "--initial", "1ms", "--no-adaptive")
    with payments("fastapi", tmp_path / "keys.db", tmp_path, 2) as api, scripted(proxy) as server:
        for _ in range(KILLS):
            with batch.start(server.url, *flags) as client:
                victims.append((len(server.seen) + draw.randint(10, 40), client))
                wait_until(lambda: not victims)
            assert client.returncode < 0
        assert batch.send(server.url, *flags).status == 0
    assert len(dropped) > 50
    assert Counter(charge["order"] for charge in api.charges()) == Counter(range(PAYMENTS))
    assert batch.column("status") == [201] * PAYMENTS
    assert [body["order"] for body in batch.column("body")] == list(range(PAYMENTS))
