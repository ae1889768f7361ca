"""Writes a sample of everything that a release stores, to a new folder beside this file.

Run it once for each release, from the checkout, with a Python in which that release is installed:

    python -m venv build/release
    build/release/bin/pip install "letup[proxy,redis] @ git+file://$PWD@COMMIT"
    build/release/bin/python -m tests.releases.write

It uses only what the manual shows, so that it works with every release. What would expire is
given a century.
"""

import json
import os
import subprocess
import sys
import time
from contextlib import closing
from importlib.metadata import version
from io import BytesIO
from pathlib import Path

import letup
from tests.rig.proxy import proxy
from tests.rig.redis import redis_server
from tests.rig.scripted import cut, hang_up, reply, scripted

HOST = "http://service.invalid"
CENTURY = "36500d"
LARGE = b"0123456789" * 10
URLS = [f"{HOST}/{name}" for name in ("a.txt", "B%20c.txt", "gone", "large")]
LINES = [{"custom_id": it, "url": f"{HOST}/{it}", "body": {"n": 1}} for it in ("é", "gone", "lost")]
POLICY = "--initial 250ms --cap 20s --retries 7 --jitter equal --timeout 3s --rate 600/min"
TAG = {"ETag": '"1"'}


def service(handler):
    steps = {
        "gone": reply(404),
        "lost": hang_up,
        "large": cut(LARGE, headers=TAG),
        "limited": reply(
            200,
            {
                "x-ratelimit-limit-requests": 600,
                "x-ratelimit-remaining-requests": 5,
                "x-ratelimit-reset-requests": "59.5s",
            },
        ),
    }
    steps.get(handler.path.rpartition("/")[2], reply(200, TAG, b'{"answer": 42}'))(handler)


def command(text, status=0):
    done = subprocess.run([sys.executable, "-m", "letup", *text.split()], stdout=subprocess.PIPE)
    assert done.returncode == status
    return done.stdout


def limited_guard(store):
    return letup.Guard(on=OSError, name="api", rate=f"1/{CENTURY}", store=store)


def charge(store, handler):
    """Posts a request with a key through the WSGI middleware, and returns the body."""
    from letup.idempotency import WSGIMiddleware

    environ = {
        "REQUEST_METHOD": "POST",
        "PATH_INFO": "/charges",
        "HTTP_HOST": "shop",
        "HTTP_AUTHORIZATION": "Bearer 1",
        "HTTP_IDEMPOTENCY_KEY": "order-17",
        "CONTENT_LENGTH": "4",
        "wsgi.input": BytesIO(b"4200"),
    }

    def application(_environ, start_response):
        start_response("201 Created", [("Content-Type", "text/plain")])
        return [handler()]

    chunks = WSGIMiddleware(application, store, expiry=CENTURY)(environ, lambda *_: None)
    try:
        return b"".join(chunks)
    finally:
        getattr(chunks, "close", tuple)()


def shout(word):
    return {"word": word.upper(), "at": time.time()}


def mapped(function):
    with letup.Guard(on=OSError).map(function, ["a", "é"], journal="map.db", ordered=True) as it:
        return [outcome.value for outcome in it]


def write_as_0_1(redis_url):
    Path("policy.toml").write_bytes(command(f"plan {POLICY} --code toml"))
    command(f"fetch {' '.join(URLS)} -o files --retries 0 --rate 100", status=1)
    limited_guard(redis_url).call(int)


def write_as_0_2(redis_url):
    from letup.jobs import Queue
    from tests.releases.write import shout  # under the name that the test has for it

    Path("in.jsonl").write_text("".join(json.dumps({"method": "POST"} | it) + "\n" for it in LINES))
    command("send in.jsonl -o out.jsonl", status=1)
    Path("map.json").write_text(json.dumps(mapped(shout)))
    with closing(Queue("jobs.db")) as queue:
        queue.put({"order": 1}, key="done")
        queue.work(repr, letup.Guard(on=OSError), until_empty=True)
        queue.put({"name": "é"}, key="waiting")
    for store in ("keys.db", redis_url):
        charge(store, lambda: b"\xff paid")


def write_as_0_3(_redis_url):
    limited_guard("limits.db").call(int)
    with proxy(
        HOST, home=Path("state").resolve(), env={"http_proxy": os.environ["http_proxy"]}
    ) as it:
        it.get("/limited")
        assert it.stop() == 0


def redis_keys(client):
    """The commands that would write each key again, with strings in hexadecimal."""
    for key in sorted(client.scan_iter()):
        match client.type(key):
            case b"string":
                words = [b"SET", key, client.get(key)]
            case b"hash":
                words = [b"HSET", key, *(it for pair in client.hgetall(key).items() for it in pair)]
            case kind:
                raise NotImplementedError(f"{key} is a {kind}")
        yield [word.hex() for word in words]


def main():
    import redis

    release = version("letup")
    writers = {"0.1.0": write_as_0_1, "0.2.0": write_as_0_2, "0.3.0": write_as_0_3}
    (folder := Path(__file__).with_name(release)).mkdir()
    sys.path.insert(0, str(Path.cwd()))
    os.chdir(folder)
    with redis_server("--appendonly", "yes") as store, scripted(service) as server:
        os.environ.update(http_proxy=server.url, no_proxy="")
        for since, write in writers.items():
            if release_key(since) <= release_key(release):
                write(store.url)
        keys = list(redis_keys(redis.Redis.from_url(store.url)))
    for index in Path().rglob("*-shm"):  # SQLite makes it again
        index.unlink()
    Path("written.json").write_text(json.dumps({"at": time.time(), "redis": keys}) + "\n")


def release_key(release):
    return tuple(map(int, release.split(".")))


if __name__ == "__main__":
    main()
