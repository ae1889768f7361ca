import json
import pickle
from pathlib import Path

import pytest

from letup import Breaker, Budget, Policy, PolicyError

STORED = Path(__file__).parent / "stored" / "format-1.toml"
PAYMENTS = Policy(
    initial=0.25,
    multiplier=1.5,
    cap=None,
    retries=4,
    jitter="equal",
    timeout=2,
    deadline=90,
    max_retry_after=None,
    concurrency=8,
    rate=10,
    burst=3,
    adaptive=True,
    nested="retry",
    budget=Budget(ratio=0.1, reserve=5, window=30),
    breaker=Breaker(failures=3, cooldown=60, wait=True, failure_rate=0.5, min_calls=10, window=20),
)


@pytest.fixture
def load(tmp_path):
    def load(content, filename="policy.toml", name=None):
        path = tmp_path / filename
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return Policy.load(path, name)

    return load


def test_a_file_of_the_first_format_opens_whole():
    assert Policy.load(STORED, "payments") == PAYMENTS
    assert Policy.load(str(STORED), "search") == Policy(retries=1, breaker=True)


def test_the_files_that_release_0_1_0_wrote_mean_what_they_meant_to_it():
    folder = STORED.with_name("0.1.0")
    for name, settings in json.loads((folder / "as-read.json").read_text("utf-8")).items():
        assert settings.items() <= Policy.load(folder / name).as_dict().items(), name


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_any_editors_encoding_and_line_ends_are_read(load, encoding, newline):
    toml = "# café\n" + STORED.read_text(encoding="utf-8")
    as_json = json.dumps({"payments": PAYMENTS.as_dict()}, indent=1)
    for text, filename in ((toml, "a.toml"), (as_json, "a.json"), (as_json, "a.txt")):
        assert load(text.replace("\n", newline).encode(encoding), filename, "payments") == PAYMENTS


@pytest.mark.parametrize(
    ("text", "filename", "name"),
    [
        ("retries = 2", "policy.toml", None),
        ("[only]\nretries = 2", "policy.toml", None),
        ("retries = 2\n[other]\nretries = 9", "policy.toml", None),
        ('[API]\nRetries = "2"\nMax-Retry-After = "5 MIN"', "POLICY.TOML", "api"),
        ('[project]\nname = "x"\n[tool.letup.api]\nretries = 2', "pyproject.toml", "api"),
        ('[project]\nname = "x"\n[tool.letup]\nretries = 2', "pyproject.toml", None),
        ('{"retries": 2, "timeout": null}', "policy.json", None),
    ],
)
def test_settings_are_found_in_every_supported_place(load, text, filename, name):
    assert load(text, filename, name) == Policy(retries=2)


@pytest.mark.parametrize(
    ("text", "filename", "name", "cause"),
    [
        ("", "p.toml", None, "holds no settings"),
        ("retrys = 2", "p.toml", None, "did you mean 'retries'"),
        ("[braker]\nfailures = 2", "p.toml", None, "did you mean 'breaker'"),
        ("retries = -2", "p.toml", None, "retries is -2"),
        ("initial = 1,5", "p.toml", None, "needs straight quotes"),
        ("cap = none", "p.toml", None, "needs straight quotes"),
        ("cap =\xa05", "p.toml", None, "no-break space"),
        ("```\ncap = 5\n```", "p.toml", None, "remove the ``` lines"),
        ("cap 5", "p.toml", None, r"column 5\)$"),
        (" ", "p.json", None, "holds no settings"),
        ("initial = 2s", "p.toml", None, "not valid TOML.*line 1"),
        ("retries = 1\nRETRIES = 2", "p.toml", None, "given twice"),
        ("[a]\nretries = 1\n[b]\nretries = 2", "p.toml", None, "name one of its policies: 'a'"),
        ("[api]\nretries = 1", "p.toml", "apu", "did you mean 'api'"),
        ("retries = 1", "p.toml", "api", "no policy named 'api'"),
        ('[project]\nname = "x"', "pyproject.toml", None, r"no \[tool.letup\]"),
        ('{"retries": 1, "retries": 2}', "p.json", None, "given twice"),
        ('{"retries": 1,}', "p.json", None, "not valid JSON.*remove the comma"),
        ('{"initial": NaN}', "p.json", None, "initial is nan"),
        ('// ours\n{"retries": 1}', "p.json", None, "remove the // or /\\* comment"),
        ("[1]", "p.json", None, "an object of settings"),
        ("[" * 500_000, "p.json", None, "nested too deeply"),
        ("a = " + "[" * 500_000, "p.toml", None, "nested too deeply"),
        ("\n" + "a." * 20_000 + "b = 1", "p.toml", None, "line 2 has a key with more than 16"),
        ("[" + "'a' . " * 20_000 + "b]", "p.toml", None, "dotted parts"),
        ("[[" + r'"\"".' * 20_000 + "b]]", "p.toml", None, "dotted parts"),
        ("x = {" + "1." * 20_000 + "b = 1}", "p.toml", None, "dotted parts"),
        ("".join(f"p{n}.cap = 1\n" for n in range(50_000)), "p.toml", None, "and 49,970 more$"),
        ("#" * 1_000_001, "p.toml", None, "at most 1,000,000 bytes"),
        (b"\xff\xd8\xff\xe0\x00\x10", "p.toml", None, "not valid TOML"),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_a_bad_file_is_named_with_the_cause(load, text, filename, name, cause):
    with pytest.raises(PolicyError, match=f"{filename}: .*{cause}"):
        load(text, filename, name)


def test_dots_in_other_tools_values_are_not_taken_for_a_long_key(load):
    others = f"[tool.x]\nweights = {[n / 7 for n in range(100)]}\nrule = '{'.' * 100}'\n"
    assert load(others + "[tool.letup]\nretries = 2", "pyproject.toml") == Policy(retries=2)


@pytest.mark.parametrize(
    ("text", "setting"),
    [
        ("retries = -2", "retries"),
        ("breaker.cooldown = 0", "breaker.cooldown"),
        ("initial = 60", "cap"),
        ("retrys = 2", None),
    ],
)
def test_an_error_has_the_name_of_the_setting_with_the_bad_value(load, text, setting):
    with pytest.raises(PolicyError) as caught:
        load(text)
    assert pickle.loads(pickle.dumps(caught.value)).setting == setting


@pytest.mark.parametrize("name", ["missing.toml", ""])
def test_a_file_that_cannot_be_read_is_named(tmp_path, name):
    with pytest.raises(PolicyError, match=f"{name}: cannot read the policy file"):
        Policy.load(tmp_path / name)
