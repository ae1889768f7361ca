import sys
import webbrowser
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

import click
import pytest

from letup.cli.main import main
from letup.web.calculator import calculator


@pytest.fixture
def opened(monkeypatch, tmp_path):
    addresses = []
    monkeypatch.setattr(click, "get_app_dir", lambda name: str(tmp_path / "my apps" / name))
    monkeypatch.setattr(webbrowser, "open", lambda address: addresses.append(address) or True)
    return addresses


@pytest.fixture
def run(monkeypatch, capsys, opened):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["letup", "page", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        return (ended.value.code or 0, *capsys.readouterr())

    return run


def test_a_named_file_is_written_and_not_opened(run, opened, tmp_path):
    assert run("-o", tmp_path / "a.html") == (0, "", "")
    assert (tmp_path / "a.html").read_text(encoding="utf-8") == calculator()
    assert not opened


def test_a_dash_is_stdout(run):
    assert run("-o", "-") == (0, calculator(), "")


def test_the_page_opens_at_the_same_address_each_time(run, opened):
    assert run() == run() == (0, opened[0] + "\n", "")
    assert opened == [opened[0]] * 2
    path = Path(url2pathname(urlsplit(opened[0]).path))
    assert path.read_text(encoding="utf-8") == calculator()


def test_with_no_browser_the_address_is_left_to_open(run, monkeypatch):
    monkeypatch.setattr(webbrowser, "open", lambda address: False)
    status, out, err = run()
    assert (status, out[:8]) == (0, "file:///")
    assert "No browser" in err


def test_a_place_that_cannot_be_written_is_one_line(run, tmp_path):
    (tmp_path / "my apps").touch()
    for arguments in ([], ["-o", tmp_path], ["-o", tmp_path / "missing" / "a.html"]):
        status, _, err = run(*arguments)
        assert (status, err.count("\n")) == (2, 1)
        assert err.startswith("letup: cannot")
