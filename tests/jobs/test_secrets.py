"""No credential in an error reaches the queue's file, which other users cannot read."""

import asyncio
import os
import sys
import urllib.request

import aiohttp
import httpx
import pytest
import requests

from letup import Guard
from letup.jobs import Queue
from tests.jobs.test_queue import only
from tests.rig.scripted import refusing, scripted

LOGIN, QUERY = "//ada:s3cr3t-login@", "/hook?token=s3cr3t-query"
HEADERS = {"Authorization": "Bearer s3cr3t-token", "Cookie": "a=s3cr3t-cookie; b=s3cr3t-other"}
BAD_HEADERS = {"X-Api-Key": "s3cr3t-key\n"}
ECHO = "the server does not know s3cr3t-token or s3cr3t-cookie"


@pytest.fixture
def failed(queue, path):
    """Runs a function as a job, and returns the job once nothing in the folder has a secret."""

    def run(fn):
        queue.put(1)
        queue.work(lambda job: fn(), Guard(on=OSError, retries=0), until_empty=True)
        job = only(queue)
        assert not any(b"s3cr3t" in file.read_bytes() for file in path.parent.iterdir()), job
        assert job.state == "failed"
        return job

    return run


def echoed(url):
    response = requests.get(url, headers=HEADERS)
    try:
        response.raise_for_status()
    except requests.HTTPError as error:
        raise ValueError(ECHO) from error


async def with_aiohttp(url):
    try:
        async with aiohttp.request("GET", url, headers=HEADERS, raise_for_status=True):
            pass
    except aiohttp.ClientError as error:
        raise ValueError(repr(error)) from None


@pytest.mark.parametrize(
    "call",
    [
        lambda url: httpx.get(url.replace("//", LOGIN), verify=False).raise_for_status(),
        lambda url: requests.get(url.replace("//", LOGIN)).raise_for_status(),
        lambda url: asyncio.run(with_aiohttp(url)),
        lambda url: httpx.get(url, headers=BAD_HEADERS, verify=False),
        lambda url: requests.get(url, headers=BAD_HEADERS),
        lambda url: urllib.request.urlopen(urllib.request.Request(url, headers=BAD_HEADERS)),
        lambda url: requests.get(url, auth=("ada", "s3cr3t-in-the-code")).raise_for_status(),
        echoed,
    ],
)
def test_the_errors_of_real_clients_are_saved_without_credentials(failed, call):
    with scripted(401) as server:
        assert "in <lambda>" in failed(lambda: call(server.url + QUERY)).traceback


def test_a_connection_error_keeps_its_path_and_loses_its_query(failed):
    with refusing() as url:
        assert "/hook?token=[redacted]" in failed(lambda: requests.get(url + QUERY)).error


def fail_with(text):
    raise ValueError(text)


@pytest.mark.parametrize(
    "text",
    [
        "cannot reach postgres://ada:s3cr3t@db/shop",
        "sent\nCookie: a=s3cr3t; b=s3cr3t\nX-Api-Key: s3cr3t",
        repr(HEADERS),
        repr(repr(HEADERS) + '"'),
        repr([(b"x-api-key", b"s3cr3t")]),
        r'{"Set-Cookie": "a=\"s3cr3t\"; b=s3cr3t"}',
        "host=db password=s3cr3t",
        "cookies={'a': 's3cr3t', 'b': 's3cr3t'}",
        "<RequestsCookieJar[<Cookie a=s3cr3t for shop.test/>]>",
        "refused Bearer s3cr3t-token",
        pytest.param("x" * 965 + " https://ada:s3cr3t-is-cut-here@shop.test", id="start"),
        pytest.param("?token=" + "s3cr3t" * 2000, id="end"),
    ],
)
def test_a_credential_is_hidden_however_it_is_written(failed, text):
    failed(lambda: fail_with(text))


def test_what_explains_an_error_is_kept(failed):
    text = "KeyError: 'url' at https://shop.test/a, status_code=404, {'code': 'invalid_api_key'}"
    assert failed(lambda: fail_with(text)).error == f"ValueError: {text}"


@pytest.mark.skipif(sys.platform == "win32", reason="it reads POSIX permissions")
@pytest.mark.parametrize(
    ("umask", "existing", "mode"),
    [(0o022, None, 0o640), (0o077, None, 0o600), (0o022, 0o666, 0o666)],
)
def test_only_a_new_queue_is_closed_to_other_users(tmp_path, request, umask, existing, mode):
    earlier = os.umask(umask)
    request.addfinalizer(lambda: os.umask(earlier))
    if existing:
        Queue(tmp_path / "jobs.db").close()
        (tmp_path / "jobs.db").chmod(existing)
    with Queue(tmp_path / "jobs.db") as queue:
        queue.put(1)
        assert [it.stat().st_mode & 0o777 for it in tmp_path.iterdir()] == [mode] * 3
