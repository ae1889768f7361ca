"""Makes one failing call through each real client, and returns the waits that it asks for."""

from contextlib import contextmanager, suppress
from functools import cache
from types import SimpleNamespace
from unittest.mock import patch

import botocore.awsrequest
import botocore.config
import botocore.exceptions
import botocore.session
import celery
import google.api_core.exceptions
import google.api_core.retry
import httpx2
import openai
import stamina
import stripe
import tenacity
import urllib3


@contextmanager
def skipped_sleeps(*errors):
    """Each sleep is recorded and moves the clock on, with no waiting."""
    waits = []
    clock = patch("time.monotonic", lambda: sum(waits))
    with patch("time.sleep", waits.append), clock, suppress(*errors):
        yield waits


def fail():
    raise ConnectionError


def from_urllib3(factor=0, retry_after=None):
    retry = urllib3.Retry.DEFAULT.new(backoff_factor=factor)
    response = urllib3.HTTPResponse(status=503, headers={"Retry-After": retry_after or "0"})
    waits = []
    with suppress(urllib3.exceptions.MaxRetryError):
        while retry := retry.increment("GET", "/", response):
            with skipped_sleeps() as slept:
                retry.sleep(response)
            waits.append(sum(slept))
    return waits


def from_tenacity(wait):
    with skipped_sleeps(tenacity.RetryError) as waits:
        tenacity.Retrying(wait=wait, stop=tenacity.stop_after_attempt(11))(fail)
    return waits


def from_stamina():
    with skipped_sleeps(ConnectionError) as waits:
        stamina.retry(on=ConnectionError)(fail)()
    return waits


@cache
def aws_client(mode, status, code):
    """A client whose every request is answered in the process."""
    config = botocore.config.Config(retries={"mode": mode} if mode else None)
    keys = {"aws_access_key_id": "test", "aws_secret_access_key": "test"}
    client = botocore.session.Session().create_client(
        "sts", "us-east-1", endpoint_url="http://127.0.0.1", config=config, **keys
    )
    body = f"<ErrorResponse><Error><Code>{code}</Code></Error></ErrorResponse>".encode()
    raw = SimpleNamespace(stream=lambda: [body])
    client.meta.events.register(
        "before-send", lambda **_: botocore.awsrequest.AWSResponse("", status, {}, raw)
    )
    return client


def from_botocore(mode=None, status=500, code="InternalError"):
    client = aws_client(mode, status, code)
    quota = patch("botocore.retries.quota.RetryQuota.acquire", return_value=True)
    with quota, skipped_sleeps(botocore.exceptions.ClientError) as waits:
        client.get_caller_identity()
    return waits


@cache
def openai_client(retry_after):
    headers = {"Retry-After": retry_after} if retry_after else {}
    transport = httpx2.MockTransport(lambda request: httpx2.Response(503, headers=headers))
    return openai.OpenAI(
        api_key="test", base_url="http://127.0.0.1", http_client=httpx2.Client(transport=transport)
    )


def from_openai(retry_after=None):
    client = openai_client(retry_after)
    with skipped_sleeps(openai.InternalServerError) as waits:
        client.get("/models", cast_to=object)
    return waits


class _Unavailable(stripe.HTTPClient):
    name = "unavailable"

    def request(self, *arguments, **options):
        return b"{}", 503, {"retry-after": "30"}


def from_stripe(retries=stripe.max_network_retries):
    with skipped_sleeps() as waits:
        _Unavailable().request_with_retries("get", "/", {}, max_network_retries=retries)
    return waits


def from_google():
    with skipped_sleeps(google.api_core.exceptions.RetryError) as waits:
        google.api_core.retry.Retry(predicate=lambda error: True)(fail)()
    return waits


@cache
def celery_task(backoff):
    app, waits = celery.Celery(set_as_current=False), []

    class Recording(app.Task):
        def retry(self, **options):
            if self.request.retries < self.max_retries:
                waits.append(options.get("countdown", self.default_retry_delay))
            return super().retry(**options)

    options = {"autoretry_for": (ConnectionError,), "retry_backoff": backoff, "shared": False}
    return app.task(fail, base=Recording, **options), waits


def from_celery(backoff):
    task, waits = celery_task(backoff)
    waits.clear()
    task.apply()
    return list(waits)
