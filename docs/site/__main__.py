"""Builds the manual's site: `python -m docs.site FOLDER`. It fails on a broken link or anchor.

Zensical has no hooks, so this stages the pages in a temporary folder, with those that are not
files in docs/: the README, the API reference and the calculator.
"""

import json
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from docs.site import crosslinks, pages, reference
from letup.web.calculator import calculator
from letup.web.document import source

HERE = Path(__file__).parent


def build(site: Path) -> None:
    if missing := pages.missing_files():
        sys.exit(f"The manual links to missing files: {', '.join(missing)}")
    names = reference.public_names()
    manual = pages.manual()
    files = {
        **crosslinks.linked(manual, names),
        **pages.listings(),
        **reference.pages(names, crosslinks.read_more(manual, names)),
        "calculator.html": crosslinks.with_link_to_manual(calculator()),
        "icon.svg": source("theme/icon.svg"),
    }
    with TemporaryDirectory() as folder:
        project = Path(folder)
        # JSON is YAML, and Python has no writer of TOML.
        (project / "mkdocs.yml").write_text(json.dumps(settings(manual, names)), encoding="utf-8")
        stage(files, project / "docs")
        command = [sys.executable, "-m", "zensical", "build", "-f", project / "mkdocs.yml"]
        if status := subprocess.run(command, cwd=pages.ROOT).returncode:
            sys.exit(status)
        shutil.copytree(project / "site", site, dirs_exist_ok=True)


def settings(manual: dict[str, str], names: list[reference.Name]) -> dict[str, Any]:
    project = tomllib.loads((HERE / "zensical.toml").read_text(encoding="utf-8"))["project"]
    groups = project["nav"]
    entries = [e for group in groups.values() for e in (group if type(group) is list else [group])]
    if strays := {entry for entry in entries if type(entry) is str} ^ manual.keys():
        sys.exit(f"The pages and the nav of zensical.toml differ in: {', '.join(sorted(strays))}")
    groups["Reference"] += reference.navigation(names)
    project["nav"] = [{title: group} for title, group in groups.items()]
    project["plugins"]["redirects"] = {"redirect_maps": reference.redirects(names)}
    return project


def stage(files: dict[str, str], folder: Path) -> None:
    shutil.copytree(pages.ROOT / "docs" / "images", folder / "images")
    for asset in [*HERE.glob("*.css"), *HERE.glob("*.js")]:
        shutil.copy(asset, folder)
    for path, text in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text, encoding="utf-8")


if __name__ == "__main__":
    build(Path(sys.argv[1]))
