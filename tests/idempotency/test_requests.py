"""Which requests count as repeats, and which are refused."""

import pytest

from tests.idempotency.services import Service, error_of, is_replay, user_of


def test_a_repeat_gets_the_first_response_marked_as_a_replay(protocol, store):
    headers, body = {"location": "/charges/1", "x-name": "Zoe"}, bytes(range(256))
    shop = Service(protocol, store, lambda: (201, headers, [body[:9], b"", body[9:]]))
    first, second = shop.send(content=b"pay"), shop.send(content=b"pay")
    assert (first.status_code, first.content, is_replay(first)) == (201, body, False)
    assert (second.status_code, second.content) == (201, body)
    assert dict(second.headers) == {**first.headers, "idempotent-replayed": "true"}
    assert not is_replay(shop.send("another", content=b"pay"))
    assert shop.runs == [b"pay", b"pay"]


def test_an_asgi_and_a_wsgi_server_share_their_keys(store):
    request = {"url": "/caf%C3%A9?to=%C3%A9", "headers": {"Cookie": "id=1"}, "json": [1]}
    assert Service("asgi", store).send(**request).status_code == 201
    assert is_replay(Service("wsgi", store).send(**request))


@pytest.mark.parametrize(
    "other", [{"content": b"2"}, {"url": "/refunds"}, {"url": "/charges?x"}, {"method": "PATCH"}]
)
def test_a_known_key_with_another_request_gets_422(service, other):
    shop = service()
    shop.send(content=b"1")
    assert error_of(shop.send(**{"content": b"1"} | other)) == (422, "key_reused")
    assert is_replay(shop.send(content=b"1", headers={"User-Agent": "new", "X-Request-Id": "2"}))
    assert len(shop.runs) == 1


def test_an_upload_with_a_new_boundary_is_the_same_request(service):
    shop = service()
    shop.send(files={"a": b"1"})
    assert is_replay(shop.send(files={"a": b"1"}))
    assert shop.send(files={"a": b"2"}).status_code == 422


def test_requests_without_a_key_or_with_an_idempotent_method_pass_through(service):
    shop = service(max_body=1)
    for key, method in [(None, "POST"), ("k", "GET"), ("k", "PUT"), ("", "DELETE")] * 2:
        assert shop.send(key, method, content=b"large").text == f"run {len(shop.runs)}"
    assert len(shop.runs) == 8


def test_a_key_can_be_required(service):
    shop = service(required=True)
    assert error_of(shop.send(None)) == (400, "key_missing")
    assert shop.send(None, "GET").status_code == 201


def test_a_key_is_the_same_with_and_without_quotes(service):
    shop = service()
    for bare, quoted in [("a b", '"a b"'), ("a\\b", '"a\\\\b"'), ("k" * 255, f'"{"k" * 255}"')]:
        assert shop.send(bare).status_code == 201
        assert is_replay(shop.send(quoted))
    assert shop.send('"a,b"').status_code == 201


def test_an_invalid_key_gets_400(service):
    shop = service()
    for key in ["", '""', "k" * 256, f'"{"k" * 256}"', '"open', "a, b", '"a","b"', "a\tb"]:
        assert error_of(shop.send(key)) == (400, "key_invalid"), key
    assert not shop.runs


def test_a_body_over_the_limit_gets_413_whether_or_not_its_length_is_stated(service):
    shop = service(max_body="1kB")
    for body in (b"x" * 1001, iter([b"x" * 1000, b"x"])):
        assert error_of(shop.send(content=body)) == (413, "body_too_large")
    assert shop.send(content=iter([b"x" * 999, b"x"])).status_code == 201
    assert shop.runs == [b"x" * 1000]


def test_each_caller_has_keys_of_its_own_that_outlast_a_token(service):
    shop = service(caller=user_of)
    tokens = ["ann.1", "bob.1", "ann.2", "bob.2", ".stranger"]
    answers = [shop.send(headers={"Authorization": token}).text for token in tokens]
    assert answers == ["run 1", "run 2", "run 1", "run 2", "run 3"]
    assert shop.send(headers={"Authorization": ".other"}).status_code == 422


def test_a_caller_that_returns_no_id_is_an_error(service):
    shop = service(caller=lambda request: object())
    with pytest.raises(TypeError, match="caller returned a value of type object"):
        shop.send()
    assert not shop.runs


def test_neither_the_key_nor_the_request_is_stored(service, tmp_path):
    service().send("secret-key", headers={"Authorization": "secret-token"}, content=b"secret-card")
    stored = b"".join(file.read_bytes() for file in tmp_path.iterdir())
    assert b"fingerprint" in stored
    assert b"secret" not in stored
