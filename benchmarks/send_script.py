"""The aiohttp script that people write in place of `letup send`. It keeps no journal."""

import asyncio
import json
import sys
from pathlib import Path

import aiohttp

CONCURRENCY = 64


async def send(requests, results, url):
    async def work():
        for number, line in lines:
            async with session.post(url, json=json.loads(line)) as response:
                result = {"line": number, "status": response.status, "body": await response.json()}
            output.write(json.dumps(result) + "\n")

    with Path(requests).open() as source, Path(results).open("w") as output:
        lines = enumerate(source, 1)
        async with aiohttp.ClientSession() as session:
            await asyncio.gather(*(work() for _ in range(CONCURRENCY)))


def main():
    asyncio.run(send(*sys.argv[1:]))
