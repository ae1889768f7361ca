"""The real boto3, with dummy credentials, against a server on loopback."""

import io
import json
from contextlib import suppress

import boto3
import pytest
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

import letup
from tests.rig.scripted import cut, hang_up, refusing, reply, stall

ITEM = {"id": {"S": "1"}}
EMPTY = reply(200, body=b"{}")


@pytest.fixture(scope="module")
def aws(tmp_path_factory):
    missing = str(tmp_path_factory.mktemp("aws") / "missing")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("AWS_CONFIG_FILE", missing)
        patch.setenv("AWS_SHARED_CREDENTIALS_FILE", missing)
        patch.delenv("AWS_PROFILE", raising=False)
        session = boto3.Session("dummy", "dummy", region_name="us-east-1")

        def client(service, url, timeout=60, **more):
            config = Config(retries={"total_max_attempts": 1}, read_timeout=timeout, proxies={})
            return session.client(service, endpoint_url=url, config=config, **more)

        yield client


@pytest.fixture
def guard():
    return letup.Guard(on=letup.http.classify, initial=0, retries=2)


def dynamodb_error(status, code, headers=None):
    body = json.dumps({"__type": f"com.amazonaws.dynamodb.v20120810#{code}"}).encode()
    return reply(status, headers, body)


def s3_error(status, code):
    return reply(status, body=f"<Error><Code>{code}</Code></Error>".encode())


def test_a_throttled_write_is_retried_after_the_servers_wait(aws, serve, guard):
    code = "ProvisionedThroughputExceededException"
    server = serve(dynamodb_error(400, code, {"x-amz-retry-after": 1500}), EMPTY)
    with letup.testing.virtual_time() as clock:
        guard.call(aws("dynamodb", server.url).put_item, TableName="table", Item=ITEM)
        assert (clock.waits, guard.stats().throttled) == ([1.5], 1)


def test_a_bad_request_is_final(aws, serve, guard):
    server = serve(dynamodb_error(400, "ValidationException"))
    with pytest.raises(ClientError):
        guard.call(aws("dynamodb", server.url).get_item, TableName="table", Key=ITEM)
    assert len(server.seen) == 1


@pytest.mark.parametrize("failure", [dynamodb_error(503, "ServiceUnavailable"), hang_up, stall])
def test_after_an_unknown_outcome_a_read_is_retried_and_a_write_is_not(aws, serve, guard, failure):
    timeout = 0.3 if failure is stall else 60
    reader, writer = (aws("dynamodb", serve(failure, EMPTY).url, timeout) for _ in range(2))
    with pytest.raises((ClientError, BotoCoreError)):
        guard.call(writer.update_item, TableName="table", Key=ITEM)
    assert (guard.stats().attempts, guard.stats().failures) == (1, 1)
    guard.using(retries=100).call(reader.get_item, TableName="table", Key=ITEM)
    assert guard.stats().retries > 0


def test_a_write_that_was_never_sent_is_retried(aws, guard):
    with refusing() as url, pytest.raises(BotoCoreError):
        guard.call(aws("dynamodb", url).update_item, TableName="table", Key=ITEM)
    assert guard.stats().attempts == 3


def test_a_bad_certificate_is_final(aws, serve, guard, certificate):
    client = aws("dynamodb", serve(EMPTY, certificate=certificate).url)
    with pytest.raises(BotoCoreError):
        guard.call(client.get_item, TableName="table", Key=ITEM)
    assert guard.stats().attempts == 1


def test_s3_slow_down_is_throttling_and_a_put_is_safe_to_repeat(aws, serve, guard):
    server = serve(s3_error(503, "SlowDown"), s3_error(500, "InternalError"), 200)
    guard.call(aws("s3", server.url).put_object, Bucket="bucket", Key="key", Body=b"data")
    assert [seen.body for seen in server.seen] == [b"data"] * 3
    assert (guard.stats().throttled, guard.stats().failures) == (1, 1)


def test_a_download_that_is_cut_short_is_retried_if_declared_idempotent(aws, serve):
    guard = letup.Guard(on=letup.http.Classifier(idempotent=True), initial=0)
    server = serve(cut(b"contents"), reply(200, body=b"contents"))
    client = aws("s3", server.url)
    assert guard.call(lambda: client.get_object(Bucket="b", Key="k")["Body"].read()) == b"contents"


def test_an_event_has_the_status_of_an_aws_error(aws, serve):
    server, events = serve(s3_error(503, "SlowDown"), 200), []
    guard = letup.Guard(on=letup.http.classify, initial=0, on_event=events.append)
    guard.call(aws("s3", server.url).delete_object, Bucket="bucket", Key="key")
    assert [event.status for event in events] == [503]


def test_an_upload_from_a_file_argument_is_not_retried_with_an_empty_body(aws, serve, guard):
    server = serve(s3_error(503, "SlowDown"), 200)
    with pytest.raises(ClientError, match="only the rest of a file"):
        guard.call(aws("s3", server.url).put_object, Bucket="b", Key="k", Body=io.BytesIO(b"data"))
    assert len(server.seen) == 1


@pytest.mark.parametrize(
    ("token", "requests"), [({}, 1), ({"ClientToken": "4c2e9a17-80fd-4b63-a1d5-3e7b6f09c2d8"}, 2)]
)
def test_a_put_with_a_token_is_repeated_only_under_the_callers(aws, serve, guard, token, requests):
    server = serve(hang_up, EMPTY)
    call = aws("connect", server.url).start_outbound_voice_contact
    with suppress(BotoCoreError):
        guard.call(call, DestinationPhoneNumber="1", ContactFlowId="a", InstanceId="b", **token)
    assert len(server.seen) == requests
