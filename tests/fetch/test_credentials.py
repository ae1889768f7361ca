"""A credential goes only where the user aimed it, and no secret is saved or shown."""

import json

import pytest

from letup.fetch import download
from tests.fetch.servers import causes, counts, files_in, routes
from tests.rig.programs import letup
from tests.rig.scripted import reply, scripted

SECRET = "hunter2secret"
HEADERS = {"X-Api-Key": SECRET, "Cookie": f"id={SECRET}", "Accept-Language": "de"}


@pytest.fixture
def own():
    with scripted(routes(gone=404, locked=401)) as server:
        yield server


@pytest.fixture
def other():
    with scripted(routes(locked=401)) as server:
        yield server


def has_secret(server):
    return [SECRET in str(seen.headers) for seen in server.seen]


@pytest.mark.parametrize("kind", ["file", "list"])
def test_a_finite_list_of_two_origins_is_refused_before_any_request(
    out, tmp_path, own, other, kind
):
    urls = [*(f"{own.url}/{number}" for number in range(3000)), "bad row", f"{other.url}/a"]
    (tmp_path / "list").write_text("\n".join(urls))
    with pytest.raises(ValueError, match="--allow-origin") as refusal:
        download(tmp_path / "list" if kind == "file" else urls, out, headers=HEADERS)
    assert (
        f"X-Api-Key header may be a secret, and the list has several origins ({own.url}, "
        in str(refusal.value)
    )
    assert (own.seen, other.seen, out.exists()) == ([], [], False)


def test_a_stream_is_refused_at_its_second_origin(out, own, other):
    with pytest.raises(ValueError, match=f"{other.url}.*--allow-origin"):
        download(iter([f"{own.url}/a", f"{other.url}/b"]), out, headers=HEADERS)
    assert other.seen == []


def test_headers_that_hold_no_secret_go_to_every_origin(out, own, other):
    download([f"{own.url}/a", f"{other.url}/b"], out, headers={"Referer": "x", "X-Off": ""})
    assert [server.seen[0].headers["Referer"] for server in (own, other)] == ["x", "x"]


def test_only_allowed_origins_get_the_secret_however_they_are_reached(out, own, other):
    steps = routes(a=reply(302, {"Location": f"{own.url}/a"}))
    with scripted(steps) as third:
        urls = [f"{other.url}/locked", f"{own.url}/b", f"{other.url}/c", f"{third.url}/a"]
        summary = download(urls, out, headers=HEADERS, allow_origin=own.url, connections=1)
    assert (has_secret(own), has_secret(other), has_secret(third)) == (
        [True, True],
        [False, False],
        [False],
    )
    assert other.seen[0].headers["Accept-Language"] == "de"
    assert f"--allow-origin {other.url}" in summary.hints["HTTP 401 Unauthorized"]


def test_netrc_s_default_login_is_under_the_same_rule(out, tmp_path, monkeypatch, own, other):
    monkeypatch.setenv("NETRC", str(netrc := tmp_path / "netrc"))
    urls = [f"{own.url}/a", f"{other.url}/b"]
    netrc.write_text(f"default\n  login ann\n  password {SECRET}\n")
    with pytest.raises(ValueError, match=r"the default login in .*--allow-origin"):
        download(urls, out)
    download(urls, out, allow_origin=[own.url], connections=1)
    assert [bool(it.seen[0].headers["Authorization"]) for it in (own, other)] == [True, False]
    netrc.write_text("default login anonymous password me\n")
    assert download(urls, out).skipped == 2


def test_a_cookie_with_no_domain_is_refused(out, tmp_path):
    (tmp_path / "jar").write_text(f"\tTRUE\t/\tFALSE\t0\tid\t{SECRET}\n")
    with pytest.raises(ValueError, match=r"line 1 .* has a domain"):
        download([], out, cookies=tmp_path / "jar")


def test_a_header_in_aria2_s_list_is_neither_sent_nor_shown(out, tmp_path, caplog, own, other):
    (tmp_path / "list").write_text(f"{own.url}/a\n header=X-Key: {SECRET}\n{other.url}/b\n")
    download(tmp_path / "list", out)
    assert has_secret(own) + has_secret(other) == [False, False]
    assert "option header is ignored" in caplog.text
    assert SECRET not in caplog.text


def test_a_mapping_of_headers_is_sent_as_it_is(out, own, monkeypatch):
    monkeypatch.setenv("KEY", SECRET)
    download([f"{own.url}/a"], out, headers={"X-Key": "${KEY}"})
    assert own.seen[0].headers["X-Key"] == "${KEY}"


def test_the_command_reads_a_secret_from_a_file_and_shows_none(out, tmp_path, monkeypatch):
    monkeypatch.setenv("KEY", SECRET)
    (tmp_path / "headers").write_text("Authorization: Bearer ${KEY}\n")
    signing = reply(302, {"Location": f"/b?t={SECRET}", "Set-Cookie": f"id={SECRET}"})
    with scripted(routes(a=signing, b=reply(200, body=b"1"), gone=404)) as server:
        paths = [f"a?sig={SECRET}", f"gone?id=1&api_key={SECRET}", f"gone#token={SECRET}"]
        rows = [f"ftp://ann:{SECRET}{SECRET}@host/a?token={SECRET},note"]
        rows += [f"{server.url}/{path},{server.url}/page?token={SECRET}" for path in paths]
        flags = ["-H", f"@{tmp_path / 'headers'}", "--report", out / "report.csv", "--json"]
        done = letup("fetch", "-", "-o", out, "--column", 1, *flags, input="\n".join(rows))
    assert server.seen[0].headers["Authorization"] == f"Bearer {SECRET}"
    assert json.loads(done.stdout)["downloaded"] == 1
    assert SECRET[:7] not in done.stdout + done.stderr
    assert not [p for p in out.rglob("*") if p.is_file() and SECRET.encode() in p.read_bytes()]


@pytest.mark.parametrize("suffix", [".csv", ".jsonl"])
def test_a_report_hides_a_signature_and_its_url_is_never_sent(out, tmp_path, own, suffix):
    first, second = tmp_path / f"first{suffix}", tmp_path / f"second{suffix}"
    urls = [f"{own.url}/{name}?id=1&X-Amz-Signature={SECRET}" for name in ("a", "gone")]
    summary = download([*urls, f"{own.url}/plain?id=2"], out, report=first)
    assert summary.failures[0].url == urls[1]
    assert SECRET not in repr(summary.failures) + first.read_text(encoding="utf-8")
    assert "/a?id=1&X-Amz-Signature=[redacted]" in first.read_text(encoding="utf-8")
    assert counts(download(first, out, report=second)) == counts(download(second, out))
    assert counts(download(second, out)) == (0, 2, 1, 0)
    elsewhere = download(first, tmp_path / "elsewhere")
    assert files_in(tmp_path / "elsewhere").keys() == {"plain"}
    assert causes(elsewhere)[0].endswith("give the list that the report was made from")


def test_a_report_hides_only_the_parameters_that_may_be_credentials(out, tmp_path, own):
    kept = ["keyword", "KEYWORDS", "max_tokens", "sort_key", "sortKey", "country_code", "author"]
    hidden = ["key", "apikey", "AWSAccessKeyId", "keyValue", "X-Amz-Security-Token", "code"]
    hidden += ["access_code", "rlkey", "keyid", "__token__", "jsessionid", "keyword_token"]
    report = tmp_path / "report.jsonl"
    download([f"{own.url}/a?{name}=7" for name in kept + hidden], out, report=report)
    rows = [json.loads(line) for line in report.read_text(encoding="utf-8").splitlines()]
    assert {row["url"].partition("?")[2] for row in rows} == {
        *(f"{name}=7" for name in kept),
        *(f"{name}=[redacted]" for name in hidden),
    }
    assert download(report, tmp_path / "elsewhere").downloaded == len(kept)
