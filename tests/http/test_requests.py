"""What is particular to requests."""

import gzip
import pickle

import pytest
import requests
import urllib3

import letup
from tests.rig.scripted import reply, stall


@pytest.fixture
def session():
    policy = letup.Policy(initial=0, retries=2, timeout=20)
    with letup.http.requests.Session(policy, idempotency_key=True) as session:
        yield session


def test_a_session_survives_pickling(session, serve):
    server = serve(503)
    with pickle.loads(pickle.dumps(session)) as copy:
        assert isinstance(copy, requests.Session)
        assert copy.post(server.url).status_code == 503
    assert len(server.seen) == 3


def test_redirects_keep_their_history_and_cookies_and_are_one_attempt(session, serve):
    server = serve(reply(302, {"Location": "/next", "Set-Cookie": "a=1"}), reply(200, body=b"end"))
    response = session.get(server.url)
    assert (response.text, [hop.status_code for hop in response.history]) == ("end", [302])
    assert server.seen[1].headers["Cookie"] == "a=1"
    assert session.guard_for(server.url).stats().attempts == 1


def test_a_redirect_need_not_be_followed(session, serve):
    server = serve(reply(302, {"Location": "/next"}))
    assert session.get(server.url, allow_redirects=False).next.url == f"{server.url}/next"


def test_the_callers_request_is_left_as_it_was(session, serve):
    request = requests.Request("POST", serve(200).url).prepare()
    session.send(request)
    assert "Idempotency-Key" not in request.headers


def test_an_unprepared_request_gets_the_librarys_own_error(session):
    with pytest.raises(ValueError, match="only send PreparedRequests"):
        session.send(requests.Request("GET", "http://127.0.0.1"))


def test_a_status_raised_by_a_hook_is_retried_on_one_connection(session, serve):
    server = serve(reply(503, body=b"busy"))
    session.hooks["response"].append(lambda response, **_: response.raise_for_status())
    with pytest.raises(requests.HTTPError) as caught:
        session.get(server.url)
    assert caught.value.response.text == "busy"
    assert [seen.connection for seen in server.seen] == [server.seen[0].connection] * 3


def test_digest_authentication_works_on_a_retry(session, serve):
    challenge = reply(401, {"WWW-Authenticate": 'Digest realm="r", nonce="n", qop="auth"'})
    server = serve(challenge, 503, challenge, 200)
    assert session.get(server.url, auth=requests.auth.HTTPDigestAuth("u", "p")).ok


@pytest.mark.parametrize("timeout", [0.03, (20, 0.03), urllib3.Timeout(read=0.03)], ids=repr)
def test_each_form_of_the_callers_timeout_holds(session, serve, timeout):
    with pytest.raises(requests.Timeout):
        session.get(serve(stall).url, timeout=timeout)


def test_a_packed_body_is_unpacked_under_a_time_limit(session, serve):
    body = bytes(range(256)) * 2000
    server = serve(reply(200, {"Content-Encoding": "gzip"}, gzip.compress(body), chunked=True))
    assert session.get(server.url).content == body


def test_an_error_stream_can_still_be_read_raw(session, serve):
    packed = gzip.compress(b"why")
    server = serve(reply(400, {"Content-Encoding": "gzip"}, packed))
    with session.get(server.url, stream=True) as response:
        assert (response.raw.read(), response.text) == (packed, "why")


@pytest.mark.parametrize("hold_slot", [False, True])
@pytest.mark.parametrize("chunk_size", [512, None])
def test_each_event_of_a_stream_comes_as_it_arrives(serve, hold_slot, chunk_size):
    def two_events(handler):
        headers = {"Content-Type": "text/event-stream", "Transfer-Encoding": "chunked"}
        handler.send(200, headers, b"9\r\ndata: 1\n\n\r\n")
        handler.wfile.write(b"9\r\ndata: 2\n\n\r\n")
        stall(handler)

    with (
        letup.http.requests.Session(hold_slot=hold_slot) as session,
        session.post(serve(two_events).url, stream=True, timeout=20) as response,
    ):
        events = filter(None, response.iter_lines(chunk_size))
        assert [next(events), next(events)] == [b"data: 1", b"data: 2"]


def stall_in_body(handler):
    handler.send(200, {"Content-Length": 9}, b"a")
    stall(handler)


class DefaultTimeout(requests.adapters.HTTPAdapter):
    def __init__(self, seconds):
        super().__init__()
        self.seconds = seconds

    def send(self, request, timeout=None, **options):
        return super().send(
            request, timeout=self.seconds if timeout is None else timeout, **options
        )


@pytest.mark.parametrize("failure", [stall, stall_in_body])
@pytest.mark.parametrize(
    ("mounted", "deadline", "error"),
    [(0.3, 20, requests.RequestException), (20, 0.3, letup.DeadlineExceeded)],
)
def test_the_shorter_of_a_mounted_timeout_and_the_deadline_applies(
    serve, failure, mounted, deadline, error
):
    server = serve(reply(302, {"Location": "/next"}), failure)
    with letup.http.requests.Session(letup.Policy(retries=0, deadline=deadline)) as session:
        session.mount("http://", DefaultTimeout(mounted))
        with pytest.raises(error):
            session.get(server.url)
