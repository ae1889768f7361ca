"""The download scripts that people write, as peers for `letup fetch`."""

import asyncio
import sys
import time
from pathlib import Path

import aiohttp


def with_tenacity(get, errors=aiohttp.ClientError, sleep=asyncio.sleep):
    import tenacity

    semaphore = asyncio.Semaphore(16)

    @tenacity.retry(
        retry=tenacity.retry_if_exception_type(errors),
        wait=tenacity.wait_random_exponential(multiplier=0.05, max=2),
        stop=tenacity.stop_after_attempt(30),
        sleep=sleep,
        reraise=True,
    )
    async def guarded(*url):
        async with semaphore:
            await get(*url)

    return guarded


def with_nopanic(get, guess):
    import nopanic

    semaphore = asyncio.Semaphore(16)
    backoff = nopanic.backoff.full_jitter(base=0.05, cap=2)
    paced = nopanic.adaptive_rate_limit(float(guess))(get)

    @nopanic.retry(attempts=30, on=aiohttp.ClientError, backoff=backoff)
    async def guarded(url):
        async with semaphore:
            await paced(url)

    return guarded


def with_botocore(get):
    from benchmarks.botocore_adaptive import adaptive_mode

    def is_throttle(error):
        return isinstance(error, aiohttp.ClientResponseError) and error.status in (429, 503)

    return adaptive_mode(get, aiohttp.ClientError, is_throttle, time.time, asyncio.sleep)


GUARDS = {"tenacity": with_tenacity, "nopanic": with_nopanic, "botocore": with_botocore}


async def download(listing, folder, guard, *settings):
    async def get(url):
        async with session.get(url, raise_for_status=True) as response:
            Path(folder, url.rpartition("/")[2]).write_bytes(await response.read())

    guarded = GUARDS[guard](get, *settings)
    async with aiohttp.ClientSession() as session:
        urls = Path(listing).read_text(encoding="utf-8").split()
        await asyncio.gather(*map(guarded, urls), return_exceptions=True)


def main():
    asyncio.run(download(*sys.argv[1:]))
