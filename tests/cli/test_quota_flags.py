import json

from letup import Policy
from tests.rig.programs import letup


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
