import time

import pytest

from tests.rig.scripted import refusing, reply


def test_every_attempt_goes_through_the_proxy_on_one_connection(connect, serve, monkeypatch):
    origin, proxy = serve(200), serve(*[reply(503, body=b"busy")] * 2, 200)
    monkeypatch.setenv("http_proxy", proxy.url)
    assert connect()("GET", origin.url).status == 200
    assert [seen.target.rstrip("/") for seen in proxy.seen] == [origin.url] * 3
    assert len({seen.connection for seen in proxy.seen}) == 1
    assert origin.seen == []


def test_attempts_through_a_proxy_stay_within_the_pool(connect, serve, monkeypatch):
    in_flight, in_flight_counts = [], []

    def slow_reply(status):
        def step(handler):
            in_flight.append(handler)
            in_flight_counts.append(len(in_flight))
            time.sleep(0.02)
            in_flight.remove(handler)
            # Prevent reuse: httpcore can close an idle connection just as another thread takes it.
            reply(status, {"Connection": "close"})(handler)

        return step

    origin, proxy = serve(200), serve(*[slow_reply(503)] * 8, slow_reply(200))
    monkeypatch.setenv("http_proxy", proxy.url)
    answers = connect({"retries": 8}, pool=2).together("GET", [origin.url] * 6)
    assert [answer.status for answer in answers] == [200] * 6
    assert [seen.target.rstrip("/") for seen in proxy.seen] == [origin.url] * 14
    assert max(in_flight_counts) <= 2
    assert origin.seen == []


@pytest.mark.parametrize(("status", "attempts"), [(503, 3), (407, 1), (403, 1)])
def test_a_refused_tunnel_is_classified_by_its_status_and_carried_nothing(
    connect, serve, monkeypatch, status, attempts
):
    proxy = serve(status)
    monkeypatch.setenv("https_proxy", proxy.url)
    client = connect()
    with refusing() as url, pytest.raises(client.errors):
        client("POST", url.replace("http", "https"), body=b"pay")
    assert [seen.method for seen in proxy.seen] == ["CONNECT"] * attempts


def test_a_post_is_retried_while_the_proxy_is_down(connect, serve, monkeypatch):
    origin = serve(200)
    with refusing() as proxy:
        monkeypatch.setenv("http_proxy", proxy)
        client = connect()
        with pytest.raises(client.errors):
            client("POST", origin.url)
    assert client.guard_for(origin.url).stats().attempts == 3
