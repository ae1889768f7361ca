import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from letup import Policy, PolicyError
from letup.cli.main import COMMANDS, application
from letup.cli.output import printable
from tests.rig.programs import letup, program

APP = application()


def planned(*arguments):
    result = CliRunner().invoke(APP, ["plan", "--json", *map(str, arguments)])
    if result.exception:
        raise result.exception
    return Policy(**json.loads(result.stdout)["policy"])


@pytest.mark.parametrize("name", ["", *COMMANDS])
def test_every_help_has_an_example_that_parses(name):
    text = CliRunner().invoke(APP, [*name.split(), "--help"]).stdout
    [example] = re.findall(r"Example: letup (.+?)\n\n", text, flags=re.DOTALL)
    command, *arguments = shlex.split(example)
    assert command == (name or "plan")
    APP.commands[command].make_context(command, arguments)


def test_flags_win_over_the_file_and_the_file_over_the_preset(tmp_path):
    file = tmp_path / "a:b" / "policies.toml"
    file.parent.mkdir()
    file.write_text("[api]\nretries = 7\ncap = 2\n[api.breaker]\nfailures = 9\n[db]\ncap = 5")
    flags = ["--preset", "interactive", "--policy", f"{file}:api", "--cap", "none"]
    assert planned(*flags, "--breaker", "--no-budget") == Policy.preset("interactive").replace(
        retries=7, cap=None, breaker={"failures": 9}, budget=None
    )


def test_a_bad_value_is_blamed_on_the_file_only_if_it_came_from_there(tmp_path):
    file = tmp_path / "policy.toml"
    file.write_text("retries = -1")
    with pytest.raises(PolicyError, match=r"policy\.toml: retries is -1"):
        planned("--policy", file)
    with pytest.raises(PolicyError, match=r"^retries is '-2'"):
        planned("--policy", file, "--retries", "-2")


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("plan --initial -1", "initial is '-1': it cannot be negative"),
        ("plan --initial nan", "initial is 'nan'"),
        ("plan --multiplier 0.5", "multiplier is '0.5'"),
        ("plan --initial 5s --cap 1s", "under the initial wait"),
        ("plan --cap 3weeks", "unknown unit 'weeks'"),
        ("plan --retrys 3", "--retries"),
        ("plan --policy missing.toml", "missing.toml: cannot read"),
        ("plan --\x1b[2J", r"\x1b[2J"),
        ("plna", "plan"),
        ("tune", "--outage"),
        ("--show-completion csh", "unknown shell"),
    ],
)
def test_a_mistake_gets_one_line_and_exit_2(command, cause):
    done = letup(*command.split())
    assert (done.returncode, done.stdout) == (2, "")
    [line] = done.stderr.splitlines()
    assert cause in line


def test_alone_it_shows_help_and_with_version_its_version():
    assert "Commands:" in letup().stdout
    assert re.fullmatch(r"letup \d+\.\d+\.\d+\n", letup("--version").stdout)


def test_a_terminal_without_unicode_still_gets_the_plan():
    done = letup("plan", env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert (done.returncode, done.stderr) == (0, "")


def test_a_reader_that_leaves_early_causes_no_traceback():
    command = [sys.executable, "-m", "letup", "plan", "--retries", "1000", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert process.stderr.read() == b""


@pytest.mark.parametrize(
    ("typed", "offered"),
    [("si", "simulate"), ("plan --ji", "--jitter"), ("simulate he", "herd")],
)
def test_bash_completes_commands_flags_and_scenarios_once_installed(typed, offered, tmp_path):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    environment = os.environ | {"PATH": path, "HOME": str(tmp_path), "SHELL": "/bin/bash"}
    assert letup("--install-completion", env=environment).returncode == 0
    words = f"letup {typed}"
    script = f"""
        . ~/.bashrc
        COMP_WORDS=({words}) COMP_CWORD={words.count(" ")}
        _letup_completion letup && echo "${{COMPREPLY[@]}}"
    """
    printed = subprocess.check_output([program("bash"), "-c", script], env=environment, text=True)
    assert printed.split() == [offered]


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish", "powershell"])
def test_installing_completion_twice_writes_the_shown_script_and_adds_one_line(shell, tmp_path):
    for name in (".bashrc", ".zshrc"):
        (tmp_path / name).write_bytes(b"# caf\xe9")
    runner = CliRunner(env={"HOME": str(tmp_path), "USERPROFILE": str(tmp_path)})
    for _ in range(2):
        assert runner.invoke(APP, ["--install-completion", shell]).exit_code == 0
    [script] = tmp_path.rglob("*letup*")
    assert script.read_text() + "\n" == runner.invoke(APP, ["--show-completion", shell]).stdout
    for name in ("bash", "zsh"):
        first, *added = (tmp_path / f".{name}rc").read_bytes().splitlines()
        assert (first, len(added)) == (b"# caf\xe9", int(name == shell))


def test_control_codes_are_spelt_out_and_letters_are_kept():
    assert printable("é\x1b[2J\x9b\u202e\r\n") == r"é\x1b[2J\x9b\u202e\r\n"


def test_fetch_starts_without_importing_other_commands_or_rich(tmp_path):
    timed = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    imports = letup("fetch", "missing.txt", "-o", "files", env=timed, cwd=tmp_path).stderr
    assert "letup.fetch" in imports
    assert not re.search(r"\b(rich|letup.planning|letup.simulation)\b", imports)
