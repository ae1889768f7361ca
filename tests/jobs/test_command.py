import json
import sys

import pytest

from letup import Guard
from letup.cli.main import main


@pytest.fixture
def run(monkeypatch, capsys, path, queue):
    """Runs `letup jobs` on a queue with a job that is done, two that failed and one that waits."""

    def handler(job):
        if job.payload:
            raise ConnectionError(job.payload)

    def run(*flags, file=path):
        monkeypatch.setattr(sys, "argv", ["letup", "jobs", str(file), *flags])
        with pytest.raises(SystemExit) as exited:
            main()
        return exited.value.code or 0, "".join(capsys.readouterr())

    for key, payload in {"a": "", "b": "[red]no\x1b[2J\nroute", "c": "refused"}.items():
        queue.put(payload, key=key)
    queue.work(handler, Guard(on=OSError, retries=0), until_empty=True)
    queue.put("", key="d")
    return run


def test_it_shows_the_counts_and_the_failed_jobs_with_their_errors_as_text(run):
    status, shown = run()
    assert (status, shown.splitlines()[0]) == (0, "1 waiting, 0 running, 1 done, 2 failed")
    assert "after 1 attempt: no retries left\n    ConnectionError: refused\n" in shown
    assert r"[red]no\x1b[2J\nroute" in shown
    assert "and 1 more" in run("--limit", "1")[1]
    full = run("--key", "b")[1]
    assert "in handler" in full
    assert "\x1b" not in full


def test_credentials_in_a_key_or_a_payload_are_shown_only_on_request(run, queue):
    url = "https://ada:s3cr3t@shop.test/hook?token=s3cr3t"
    payload = {"to": [url], "headers": [["Cookie", "a=s3cr3t"]], "api_key": "s3cr3t", "order": 17}
    queue.put(payload, key=url)
    for flags in (["--state", "waiting"], ["--key", url], ["--key", url, "--json"]):
        shown = run(*flags)[1]
        assert ("shop.test/hook" in shown, "s3cr3t" in shown) == (True, False)
    assert '"order": 17' in shown
    assert "s3cr3t" not in run("--key", url, "--retry")[1]
    (job,) = json.loads(run("--key", url, "--json", "--show-secrets")[1])["jobs"]
    assert (job["key"], job["payload"]) == (url, payload)


def test_json_lists_the_jobs_of_a_state(run):
    result = json.loads(run("--state", "waiting", "--json")[1])
    assert (result["counts"]["failed"], [job["key"] for job in result["jobs"]]) == (2, ["d"])


def test_it_retries_and_purges_only_failed_jobs_unless_told_otherwise(run, queue):
    assert run("--retry", "--key", "b") == (0, "Queued 1 failed job to run now.\n")
    assert run("--purge", "--older-than", "1h") == (0, "Deleted 0 failed jobs.\n")
    assert run("--purge", "--json") == (0, '{"purged": 1}\n')
    assert run("--purge", "--state", "done") == (0, "Deleted 1 done job.\n")
    assert [(job.key, job.state) for job in queue.jobs()] == [("b", "waiting"), ("d", "waiting")]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--retry --purge", "not both"),
        ("--retry --state done", "cannot retry jobs in state 'done'"),
        ("--purge --state running", "choose from failed, done, waiting"),
        ("--purge --limit 1", "only shortens the list"),
        ("--purge --key d", "has the state waiting"),
        ("--purge --older-than soon", "--older-than is 'soon'"),
        ("--older-than 1h", "only with --purge"),
        ("--key z", "no job has the key 'z'"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(run, queue, flags, message):
    before = list(queue.jobs())
    status, shown = run(*flags.split())
    assert (status, message in shown) == (2, True), shown
    assert list(queue.jobs()) == before


def test_a_mistyped_file_is_not_created(run, tmp_path):
    assert "no such file" in run(file=tmp_path / "typo.db")[1]
    assert not (tmp_path / "typo.db").exists()
    (tmp_path / "empty").touch()
    assert "is not a letup job queue" in run(file=tmp_path / "empty")[1]
