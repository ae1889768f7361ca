import json

import pytest

from letup import Policy
from tests.rig.programs import letup
from tests.rig.scripted import scripted


def test_flags_add_to_a_files_quotas_and_the_plan_shows_them(tmp_path):
    (file := tmp_path / "p.toml").write_text('[quotas]\nrequests = "5/s"\ntokens = "1/min"')
    flags = ["plan", "--policy", file, "--quota", "tokens=90000/min"]
    quotas = {"requests": "5/s", "tokens": "90000/min"}
    assert json.loads(letup(*flags, "--json").stdout)["policy"]["quotas"] == quotas
    assert "quota requests 5/s, quota tokens 90000/min" in " ".join(letup(*flags).stdout.split())
    file.write_text(letup(*flags, "--code", "toml").stdout)
    assert Policy.load(file) == Policy(quotas=quotas)


def test_a_quota_with_no_name_is_a_usage_error():
    done = letup("plan", "--quota", "500/min")
    assert (done.returncode, "give its name too" in done.stderr) == (2, True)


@pytest.mark.parametrize("command", ["fetch", "simulate"])
def test_a_command_with_no_costs_refuses_a_quota_of_tokens_until_it_is_dropped(command, tmp_path):
    (file := tmp_path / "p.toml").write_text('[quotas]\nrequests = "50/s"\ntokens = "1/min"')
    with scripted(200) as site:
        work = (
            [site.url, "-o", tmp_path / "out"] if command == "fetch" else ["limit", "--clients=9"]
        )
        refused = letup(command, *work, "--policy", file)
        assert (refused.returncode, site.seen, list(tmp_path.iterdir())) == (2, [], [file])
        assert "charges nothing to the quota 'tokens'" in refused.stderr
        assert letup(command, *work, "--policy", file, *refused.stderr.split()[-2:]).returncode == 0
