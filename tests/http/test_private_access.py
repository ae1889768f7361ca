"""Each private part of a client that letup uses is tried on the real client, and is in one file."""

import ast
import asyncio
import gc
import io
import re
import weakref
from pathlib import Path

import aiohttp
import httpx
import pytest
import requests
import urllib3

import letup
from letup.http.clients import private
from letup.http.clients.introspection import hops_in_traceback, method_of
from letup.http.outcomes import layers
from tests.http.clients import Aiohttp, AsyncHttpx, AsyncHttpx2, Httpx, Httpx2, only
from tests.rig.scripted import cut, drip, hang_up, reply, silent, stall

SOURCE, PRIVATE = Path(letup.__file__).parent, Path(private.__file__)
USES_CLIENTS = re.compile(
    r"(?m)^\s*(from|import) (letup\.http|httpx2?|httpcore2?|requests|urllib3|aiohttp|botocore"
    r"|stripe|openai|anthropic|grpc)\b"
)
OF_FRAMES = {"f_locals", "f_globals", "tb_frame", "walk_tb"}
OF_THE_STANDARD_LIBRARY = {"_asdict", "_exit", "_fields", "_file", "_make", "_replace"}


def private_names(tree):
    """Yields each name with an underscore that may be an attribute, and whether it is of `self`."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute):
            name, own = node.attr, ast.unparse(node.value) in ("self", "cls", "super()")
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            name, own = node.value, False
        else:
            continue
        if name in OF_FRAMES or re.fullmatch(r"_(?!letup)[a-z]\w+", name):
            yield name, own


OF_CLIENTS = {name for name, own in private_names(ast.parse(PRIVATE.read_text("utf-8"))) if not own}


def defined_names(source):
    """The private methods, fields and attributes of `self` that `source` defines."""
    targets = " ".join(re.findall(r"(?m)^ *((?:self\.)?_\w+(?:, self\.\w+)*)(?::| =)", source))
    return re.findall(r"\b_\w+", targets) + re.findall(r"(?:def |self\.)(_\w+)(?:\(| =)", source)


def trespasses(source, defined):
    """The private names in `source` that are not letup's own, and its writes past an interface."""
    tree = ast.parse(source)
    known = defined | OF_THE_STANDARD_LIBRARY
    return [
        *(n for n, own in private_names(tree) if n not in known or (n in OF_CLIENTS and not own)),
        *re.findall(r"vars\(\w+\)(?:\[.*\] = |\.update)|\.__dict__ = ", source),
    ]


def test_no_other_file_reaches_into_a_client():
    sources = {path: path.read_text("utf-8") for path in SOURCE.rglob("*.py") if path != PRIVATE}
    defined = {name for text in sources.values() for name in defined_names(text)}
    found = {
        str(path.relative_to(SOURCE)): names
        for path, text in sources.items()
        if (SOURCE / "http" in path.parents or USES_CLIENTS.search(text))
        and (names := trespasses(text, defined))
    }
    assert not found, "move these to http/clients/private.py, or use public means"


@pytest.mark.parametrize(
    "line",
    [
        "raw._original_response",
        "self._transport",
        "getattr(stream, '_stream')",
        "frame.f_locals",
        "vars(raw)['release_conn'] = release",
    ],
)
def test_each_way_of_reaching_in_is_noticed(line):
    assert trespasses(line, defined={"_stream"})


def test_a_body_is_found_once_it_is_loaded(connect, serve):
    client, url = connect(plain=True), serve(reply(200, body=b"whole")).url
    if client.name == "requests":
        response = client.client.get(url, stream=True)
        assert (private.loaded_body(response), response.content) == (None, b"whole")
    elif client.name == "aiohttp":
        response = client("GET", url).response
    else:
        response = client.library.Response(200, content=iter([b"whole"]))
        assert (private.loaded_body(response), response.read()) == (None, b"whole")
    assert private.loaded_body(response) == b"whole"


@only(Httpx, AsyncHttpx, Httpx2, AsyncHttpx2)
def test_httpx_shows_the_files_of_a_request(connect):
    build, file = connect(plain=True).client.build_request, io.BytesIO(b"body")
    plain, form = build("PUT", "/", content=file), build("PUT", "/", files={"upload": file})
    assert private.httpx_body_source(plain.stream) is file
    assert [private.httpx_form_files(it.stream) for it in (plain, form)] == [None, [file]]


def test_an_httpx_response_is_freed_at_once_and_its_stream_can_still_be_closed(serve):
    with httpx.Client(verify=False) as client:
        response = client.send(client.build_request("GET", serve(drip()).url), stream=True)
        stream, alive = response.stream, weakref.ref(response)
        private.httpx_break_cycle(stream)
        gc.disable()
        del response
        freed = alive() is None
        gc.enable()
        stream.close()
    assert freed


@pytest.mark.parametrize("connection", ["keep-alive", "close"])
def test_the_read_timeout_of_a_urllib3_body_can_be_set(serve, connection):
    server = serve(drip(every=60, headers={"Connection": connection}))
    with requests.get(server.url, stream=True, timeout=600) as response:
        private.urllib3_set_read_timeout(response.raw, 0.01)
        with pytest.raises(urllib3.exceptions.ReadTimeoutError):
            response.raw.read1()


def test_a_view_of_an_adapter_sees_its_timeout_and_shares_its_state(serve):
    class Counting(requests.adapters.HTTPAdapter):
        def send(self, request):
            self.sent = 1
            return super().send(request, timeout=600)

    adapter, seen = Counting(), []

    def limit(options):
        seen.append(options["timeout"])
        options["timeout"] = 0.01

    view = private.requests_limit_adapter(adapter, limit)
    with pytest.raises(requests.Timeout):
        view.send(requests.Request("GET", serve(stall).url).prepare())
    assert (seen[0].read_timeout, adapter.sent, type(adapter)) == (600, 1, Counting)


def through(middleware, *urls, total=None):
    async def get():
        timeout = aiohttp.ClientTimeout(total=total)
        async with aiohttp.ClientSession(middlewares=[middleware], timeout=timeout) as session:
            return [await (await session.get(url)).read() for url in urls]

    return asyncio.run(get())


def test_aiohttp_shows_a_body_without_using_it_up(serve):
    async def look(request, handler):
        response = await handler(request)
        await response.content.wait_eof()
        assert private.aiohttp_unread_bytes(response.content) == b"whole"
        return response

    assert through(look, serve(reply(200, body=b"whole")).url) == [b"whole"]


def test_aiohttp_shows_the_file_of_a_payload():
    file = io.BufferedReader(io.BytesIO(b"body"))
    assert private.aiohttp_body_source(aiohttp.get_payload(file)) is file


def test_aiohttps_own_second_try_is_told_from_a_new_call(serve):
    server, sent = serve(hang_up, 200), []

    async def note(request, handler):
        sent.append(request)
        return await handler(request)

    through(note, server.url, server.url)
    assert [private.aiohttp_same_call(sent[0], other) for other in sent[1:]] == [True, False]


def test_aiohttps_total_timeout_is_seen_by_a_middleware(serve):
    seen = []

    async def note(request, handler):
        seen.append(private.aiohttp_timed_out(request))
        try:
            return await handler(request)
        finally:
            seen.append(private.aiohttp_timed_out(request))

    with pytest.raises(TimeoutError):
        through(note, serve(stall).url, total=0.01)
    assert seen == [False, True]


def test_aiohttps_status_error_is_reported(serve):
    errors = []

    async def check(request, handler):
        private.aiohttp_on_status_error(response := await handler(request), errors.append)
        response.raise_for_status()

    with pytest.raises(aiohttp.ClientResponseError) as raised:
        through(check, serve(503).url)
    assert errors == [raised.value]


@pytest.mark.parametrize("failure", [hang_up, cut(b"body")], ids=["sending", "reading"])
def test_a_traceback_shows_the_request_before_a_redirect(connect, serve, failure):
    server, client = serve(reply(303, {"Location": "/next"}), failure), connect(plain=True)
    with pytest.raises(client.errors) as raised:
        client("POST", server.url)
    assert method_of(next(hops_in_traceback(raised.value))) == "POST"
    assert not any(map(private.raised_while_connecting, layers(raised.value)))


@only(AsyncHttpx, AsyncHttpx2, Aiohttp)
def test_a_traceback_shows_that_a_cancelled_client_was_still_connecting(connect):
    client = connect(plain=True)

    async def cancel_in_handshake():
        def cancel(_, writer):
            asking.cancel()
            writers.append(writer)

        asking, writers = asyncio.current_task(), []
        async with await asyncio.start_server(cancel, "127.0.0.1") as server:
            with pytest.raises(asyncio.CancelledError) as raised:
                await client.ask("POST", "https://{}:{}".format(*server.sockets[0].getsockname()))
            writers[0].close()
        return raised.value

    assert private.raised_while_connecting(client.runner.run(cancel_in_handshake()))


def test_a_traceback_shows_that_urllib3_was_still_connecting():
    with silent() as url, pytest.raises(urllib3.exceptions.TimeoutError) as raised:
        urllib3.request("POST", url.replace("http", "https"), timeout=0.02, retries=False)
    assert private.raised_while_connecting(raised.value.__cause__)


def test_botocores_traceback_shows_the_operation_and_its_token(serve):
    import boto3
    import botocore.config

    config = botocore.config.Config(retries={"total_max_attempts": 1})
    keys = {"aws_access_key_id": "a", "aws_secret_access_key": "b", "region_name": "us-east-1"}
    secrets = boto3.client("secretsmanager", endpoint_url=serve(500).url, config=config, **keys)
    with pytest.raises(secrets.exceptions.ClientError) as raised:
        secrets.create_secret(Name="name", ClientRequestToken="t" * 32)
    assert private.sdk_call(raised.value) == ("POST", "t" * 32, False)


@pytest.mark.parametrize("retries", [0, 1])
def test_stripes_traceback_shows_the_key_and_its_own_retries(serve, retries, monkeypatch):
    import stripe

    monkeypatch.setattr(stripe, "enable_telemetry", False)
    server = serve(reply(400, body=b'{"error": {}}'))
    sdk = stripe.StripeClient(
        "sk_test_dummy", base_addresses={"api": server.url}, max_network_retries=retries
    )
    with pytest.raises(stripe.StripeError) as raised:
        sdk.v1.customers.create(options={"idempotency_key": "order-17"})
    assert private.sdk_call(raised.value) == ("POST", "order-17", bool(retries))
