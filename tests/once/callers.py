"""Each way to make a batch of POSTs through letup. Only waits and time limits are not the defaults.

A caller gets the URL, the orders and a folder. It returns for each order whether it was answered.
"""

import asyncio
import json
import ssl
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial

import httpx2

import letup
from letup.jobs import Queue
from tests.http.clients import CLIENTS, AsyncHttpx, AsyncHttpx2, Httpx
from tests.rig.proxy import proxy

QUICK = letup.Policy(initial="1ms", max_retry_after="1s")
ACCEPT_JSON = {"Accept": "application/json"}
NO_CERTIFICATES = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # loading them takes long


class Orders(list):
    """The numbers of some orders, and the seconds that a caller allows each request."""

    def __init__(self, numbers, time_limit):
        super().__init__(numbers)
        self.time_limit = time_limit


def _body(order):
    return json.dumps({"name": f"order{order}"}).encode()


def _is_answer(body):
    return body.endswith(b'"yes"}')


def _in_threads(call, orders):
    def answered(order):
        try:
            return call(order)
        except Exception:
            return False

    with ThreadPoolExecutor(8) as threads:
        return list(threads.map(answered, orders))


def _through(kind, url, orders, wrap=lambda post: post, **arguments):
    """Makes the requests with one of the six clients. `wrap` decorates the function that posts."""
    if kind.is_async:
        with closing(kind(pool=100, patience=orders.time_limit, **arguments)) as client:

            async def post(order):
                return _is_answer(
                    (await client.ask("POST", url, body=_body(order), check=True)).body
                )

            async def post_all():
                guarded, slots = wrap(post), asyncio.Semaphore(8)

                async def in_turn(order):
                    async with slots:
                        return await guarded(order)

                return await asyncio.gather(*map(in_turn, orders), return_exceptions=True)

            return [it is True for it in client.runner.run(post_all())]
    with closing(kind(patience=orders.time_limit, **arguments)) as client:

        def post(order):
            return _is_answer(client.ask("POST", url, body=_body(order), check=True).body)

        return _in_threads(wrap(post), orders)


def adapter(kind, url, orders, folder):
    return _through(kind, url, orders, policy=QUICK)


def classifier(kind, url, orders, folder):
    return _through(kind, url, orders, letup.Guard(QUICK, on=letup.http.classify), plain=True)


def guard_that_retries_everything(kind, url, orders, folder, **settings):
    guard = letup.Guard(QUICK, on=Exception, on_result=lambda answered: not answered, **settings)
    return _through(kind, url, orders, guard, policy=QUICK.replace(retries=0))


def guard_with_timeout(url, orders, folder):
    limit = orders.time_limit / 2
    return guard_that_retries_everything(AsyncHttpx2, url, orders, folder, timeout=limit)


def fast_path(kind, url, orders, folder):
    guard = letup.Guard(QUICK, on=Exception)
    return _through(kind, url, orders, guard, policy=QUICK.replace(retries=0))


def hedge(url, orders, folder):
    """The second copy starts while the first waits, so both come to the POST."""

    def wrap(post):
        @letup.retry(QUICK, on=Exception, hedge="5ms")
        async def post_later(order):
            await asyncio.sleep(0.02)
            return await post(order)

        return post_later

    return _through(AsyncHttpx2, url, orders, wrap, policy=QUICK)


def _guarded(call, orders):
    guard = letup.Guard(QUICK, on=letup.http.classify)
    return _in_threads(lambda order: guard.call(call, f"order{order}") == "1", orders)


def openai_sdk(url, orders, folder):
    import openai

    http = httpx2.Client(verify=NO_CERTIFICATES)
    with openai.OpenAI(
        base_url=url, api_key="x", max_retries=0, timeout=orders.time_limit, http_client=http
    ) as sdk:
        create = partial(sdk.chat.completions.create, messages=[])
        return _guarded(lambda name: create(model=name).id, orders)


def anthropic_sdk(url, orders, folder):
    import anthropic

    http = httpx2.Client(verify=NO_CERTIFICATES)
    with anthropic.Anthropic(
        base_url=url, api_key="x", max_retries=0, timeout=orders.time_limit, http_client=http
    ) as sdk:
        create = partial(sdk.messages.create, messages=[], max_tokens=1)
        return _guarded(lambda name: create(model=name).id, orders)


def stripe_sdk(url, orders, folder, key=None):
    import stripe

    stripe.enable_telemetry = False
    http, api = stripe.RequestsClient(timeout=orders.time_limit), {"api": url}
    sdk = stripe.StripeClient(
        "sk_test_x", base_addresses=api, max_network_retries=0, http_client=http
    )

    def charge(name):
        options = {"idempotency_key": key + name} if key else {}
        return sdk.v1.charges.create({"description": name}, options).id

    return _guarded(charge, orders)


def aws_sdk(url, orders, folder):
    """This operation is a PUT that places a phone call."""
    import boto3
    from botocore.config import Config

    config = Config(retries={"total_max_attempts": 1}, read_timeout=orders.time_limit, proxies={})
    session = boto3.Session("dummy", "dummy", region_name="us-east-1")
    with closing(session.client("connect", endpoint_url=url, config=config)) as sdk:
        call = partial(sdk.start_outbound_voice_contact, ContactFlowId="a", InstanceId="b")
        return _guarded(lambda name: call(DestinationPhoneNumber=name)["ContactId"], orders)


def map_run_twice(url, orders, folder, on, client):
    """The second run calls again only the items that failed with no effect."""
    guard = letup.Guard(QUICK, on=on, concurrency=8)
    with client(timeout=orders.time_limit, verify=NO_CERTIFICATES, headers=ACCEPT_JSON) as http:

        def post(order):
            response = http.post(url, content=_body(order)).raise_for_status()
            if not _is_answer(response.content):
                raise httpx2.HTTPStatusError(
                    "no answer", request=response.request, response=response
                )
            return True

        for _ in range(2):
            with guard.map(post, orders, journal=folder / "map.db") as outcomes:
                values = {outcome.item: outcome.value for outcome in outcomes}
    return [values[order] is True for order in orders]


def through_the_proxy(url, orders, folder):
    origin, _, path = url.rpartition("/")
    flags = ["--initial", "1ms", "--no-adaptive", "--timeout", orders.time_limit]
    with (
        proxy(origin, *flags) as running,
        httpx2.Client(timeout=60, verify=NO_CERTIFICATES, headers=ACCEPT_JSON) as http,
    ):
        post = partial(http.post, f"{running.url}/{path}")
        return _in_threads(lambda order: _is_answer(post(content=_body(order)).content), orders)


def jobs(url, orders, folder):
    guard = letup.Guard(QUICK, on=letup.http.classify, concurrency=8)
    answered, lock = set(), threading.Lock()

    def post(job):
        headers = {"Idempotency-Key": job.key}
        response = client.post(url, content=_body(job.payload), headers=headers)
        with lock:
            answered.update([job.payload] * _is_answer(response.content))
        return response

    with (
        Queue(folder / "jobs.db", fsync=False) as queue,
        httpx2.Client(
            timeout=orders.time_limit, verify=NO_CERTIFICATES, headers=ACCEPT_JSON
        ) as client,
    ):
        for order in orders:
            queue.put(order)
        queue.work(post, guard, until_empty=True)
        states = {job.payload: job.state for job in queue.jobs()}
    assert states == {order: "done" if order in answered else "failed" for order in orders}
    return [order in answered for order in orders]


WITHOUT_KEYS = {
    **{
        f"{way.__name__}-{kind.name}": partial(way, kind)
        for way in (adapter, classifier, guard_that_retries_everything, fast_path)
        for kind in CLIENTS
        if way is adapter or kind not in (Httpx, AsyncHttpx)  # httpx2 stands for both
    },
    "timeout": guard_with_timeout,
    "hedge": hedge,
    "proxy": through_the_proxy,
    "openai": openai_sdk,
    "anthropic": anthropic_sdk,
    "map": partial(map_run_twice, on=Exception, client=partial(letup.http.httpx2.Client, QUICK)),
    "map-classifier": partial(map_run_twice, on=letup.http.classify, client=httpx2.Client),
}
WITH_KEYS = {
    "stripe": stripe_sdk,
    "stripe-own-key": partial(stripe_sdk, key="7f9c2ba4e88f827d-"),
    "boto3": aws_sdk,
    "jobs": jobs,
}
"""These are for a service that honours keys."""
