"""A reverse proxy on aiohttp with no limits, retries or checks: the peer of `letup proxy`."""

import asyncio
import sys

import aiohttp
from aiohttp import web
from yarl import URL

DROPPED = {"connection", "keep-alive", "transfer-encoding", "host"}


def passed(headers):
    return [(name, value) for name, value in headers.items() if name.lower() not in DROPPED]


async def serve(upstream):
    async def handle(request):
        url, body = URL(upstream + request.raw_path, encoded=True), await request.read()
        async with session.request(
            request.method,
            url,
            headers=passed(request.headers),
            data=body or None,
            allow_redirects=False,
        ) as answer:
            response = web.StreamResponse(status=answer.status, headers=passed(answer.headers))
            await response.prepare(request)
            async for piece in answer.content.iter_any():
                await response.write(piece)
            return response

    async with aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0),
        cookie_jar=aiohttp.DummyCookieJar(),
        auto_decompress=False,
    ) as session:
        server = web.Server(handle, access_log=None)
        listener = await asyncio.get_running_loop().create_server(server, "127.0.0.1", 0)
        port = listener.sockets[0].getsockname()[1]
        print(f"listening on http://127.0.0.1:{port} for {upstream}", flush=True)
        await listener.serve_forever()


def main():
    asyncio.run(serve(sys.argv[1]))
