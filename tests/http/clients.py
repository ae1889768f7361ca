"""Every client behind one blocking face, so that each scenario is written once."""

import asyncio
import ssl
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import NamedTuple

import aiohttp
import httpx
import httpx2
import pytest
import requests

import letup

# Loading the system's certificates takes longer than most of these tests.
_TRUSTING_NOBODY = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


class Answer(NamedTuple):
    status: int
    body: bytes
    response: object


class Client:
    """`plain=True` gives the library's own client. `wrap` decorates the function that asks."""

    reads_bodies = True

    def __init__(self, *, plain=False, pool=10, patience=20, trust=None, **arguments):
        self.runner = asyncio.Runner()
        self.runner.run(self._open(plain, pool, patience, trust, arguments))

    def __call__(self, method, url, *, wrap=None, **options):
        """Options: headers, body, form (a file), stream, and check, for `raise_for_status`."""
        ask = self.ask if wrap is None else wrap(self.ask)
        if self.is_async:
            return self.runner.run(ask(method, url, **options), context=copy_context())
        return ask(method, url, **options)

    def together(self, method, urls, **options):
        async def as_tasks():
            return await asyncio.gather(*(self.ask(method, url, **options) for url in urls))

        if self.is_async:
            return self.runner.run(as_tasks())
        with ThreadPoolExecutor(len(urls)) as threads:
            return list(threads.map(lambda url: self.ask(method, url, **options), urls))

    def close(self):
        self.runner.run(self._close())
        self.runner.close()

    def iterator(self, *pieces):
        async def later():
            for piece in pieces:
                yield piece

        return later() if self.is_async else iter(pieces)

    def guard_for(self, url):
        return self.client.guard_for(url)


class Httpx(Client):
    name, library, is_async, kind = "httpx", httpx, False, "Client"

    @property
    def errors(self):
        return self.library.HTTPError

    async def _open(self, plain, pool, patience, trust, arguments):
        home = self.library if plain else getattr(letup.http, self.library.__name__)
        self.client = getattr(home, self.kind)(
            limits=self.library.Limits(max_connections=pool),
            timeout=patience,
            follow_redirects=True,
            verify=ssl.create_default_context(cafile=trust) if trust else _TRUSTING_NOBODY,
            **arguments,
        )

    async def _close(self):
        self.client.close()

    def _request(self, method, url, headers=None, body=None, form=None):
        files = form and {"upload": ("upload.bin", form)}
        return self.client.build_request(method, url, headers=headers, content=body, files=files)

    def ask(self, method, url, *, stream=False, check=False, **options):
        response = self.client.send(self._request(method, url, **options), stream=stream)
        try:
            if check:
                response.raise_for_status()
            return Answer(response.status_code, b"".join(response.iter_bytes()), response)
        finally:
            response.close()

    def checked_out(self):
        return sum(not each.is_idle() for each in self.client._transport._pool.connections)


class AsyncHttpx(Httpx):
    name, is_async, kind = "httpx-async", True, "AsyncClient"

    async def _close(self):
        await self.client.aclose()

    async def ask(self, method, url, *, stream=False, check=False, **options):
        response = await self.client.send(self._request(method, url, **options), stream=stream)
        try:
            if check:
                response.raise_for_status()
            body = b"".join([piece async for piece in response.aiter_bytes()])
            return Answer(response.status_code, body, response)
        finally:
            await response.aclose()


class Httpx2(Httpx):
    name, library = "httpx2", httpx2


class AsyncHttpx2(AsyncHttpx):
    name, library = "httpx2-async", httpx2


class Requests(Client):
    name, is_async, errors = "requests", False, requests.RequestException

    async def _open(self, plain, pool, patience, trust, arguments):
        self.client = (requests if plain else letup.http.requests).Session(**arguments)
        self.pool = requests.adapters.HTTPAdapter(pool_maxsize=pool, pool_block=True)
        self.client.mount("http://", self.pool)
        self.options = {"timeout": patience, "verify": str(trust) if trust else True}

    async def _close(self):
        self.client.close()

    def ask(self, method, url, *, body=None, form=None, check=False, **options):
        files = form and {"upload": ("upload.bin", form)}
        options.update(self.options, data=body, files=files)
        with self.client.request(method, url, **options) as response:
            if check:
                response.raise_for_status()
            return Answer(response.status_code, b"".join(response.iter_content(9999)), response)

    def checked_out(self):
        pools = self.pool.poolmanager.pools
        return sum(pools[key].pool.maxsize - pools[key].pool.qsize() for key in pools.keys())  # noqa: SIM118


class Aiohttp(Client):
    name, is_async, errors = "aiohttp", True, aiohttp.ClientError
    reads_bodies = False

    async def _open(self, plain, pool, patience, trust, arguments):
        self.middleware = None if plain else letup.http.aiohttp.middleware(**arguments)
        context = ssl.create_default_context(cafile=trust) if trust else _TRUSTING_NOBODY
        self.client = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=pool, ssl=context),
            timeout=aiohttp.ClientTimeout(sock_read=patience, connect=20),
            middlewares=[] if plain else [self.middleware],
            trust_env=True,
            cookie_jar=aiohttp.CookieJar(unsafe=True),  # or it ignores an IP address
        )

    async def _close(self):
        await self.client.close()

    async def ask(self, method, url, *, headers=None, body=None, form=None, check=False, **_):
        if form:
            body = aiohttp.FormData()
            body.add_field("upload", form, filename="upload.bin")
        async with self.client.request(method, url, headers=headers, data=body) as response:
            if check:
                response.raise_for_status()
            return Answer(response.status, await response.read(), response)

    def guard_for(self, url):
        return self.middleware.guard_for(url)

    def checked_out(self):
        return len(self.client.connector._acquired)


CLIENTS = [Httpx, AsyncHttpx, Httpx2, AsyncHttpx2, Requests, Aiohttp]


def only(*kinds):
    """Runs a test that uses the `connect` fixture with these clients alone."""
    return pytest.mark.parametrize("connect", kinds, indirect=True, ids=lambda kind: kind.name)
