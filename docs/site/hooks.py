"""MkDocs hooks that add what is not a file in docs/: the README, the reference and the calculator.

Pages link to each other as files of the repository, so that they also read as plain Markdown.
`site_path` says where the site has each of those files.
"""

import posixpath
import re
from collections.abc import Iterator
from pathlib import Path

import click
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

from letup.cli.main import application
from letup.web.calculator import calculator
from letup.web.document import source

ROOT = Path(__file__).parents[2]
TOP_PAGES = {
    "README.md": "index.md",
    "CHANGELOG.md": "changelog.md",
    "CONTRIBUTING.md": "contributing.md",
}
LOCAL_LINK = re.compile(r"(?<=\]\()(?!\w+:)[^)#\s]+")


def on_config(config: MkDocsConfig) -> None:
    modules = [{module: f"reference/{module}.md"} for module in sorted(public_names())]
    config.nav.insert(-1, {"Reference": [*modules, {"Commands": "reference/commands.md"}]})


def on_files(files: Files, config: MkDocsConfig) -> None:
    pages = [*TOP_PAGES, *(f"docs/{page.src_uri}" for page in files.documentation_pages())]
    generated = {
        "calculator.html": calculator(),
        "icon.svg": source("theme/icon.svg"),
        "reference/commands.md": "\n\n".join(command_reference()),
    }
    for module, names in public_names().items():
        generated[f"reference/{module}.md"] = "\n\n".join(module_reference(module, names))
    for page in pages:
        text = (ROOT / page).read_text(encoding="utf-8")
        generated[site_path(page)] = with_site_links(page, text)
        for target in (resolve(page, link) for link in LOCAL_LINK.findall(text)):
            if site_path(target).startswith("source/") and (ROOT / target).exists():
                generated[site_path(target)] = "\n\n".join(listing(ROOT / target))
    for path, content in generated.items():
        if replaced := files.get_file_from_path(path):
            files.remove(replaced)
        files.append(File.generated(config, path, content=content))


def site_path(path: str) -> str:
    if path.startswith("docs/"):
        return path.removeprefix("docs/")
    return TOP_PAGES.get(path, f"source/{path}.md")


def resolve(page: str, link: str) -> str:
    return posixpath.normpath(posixpath.join(posixpath.dirname(page), link))


def with_site_links(page: str, text: str) -> str:
    folder = posixpath.dirname(site_path(page)) or "."
    return LOCAL_LINK.sub(
        lambda link: posixpath.relpath(site_path(resolve(page, link[0])), folder), text
    )


def listing(path: Path) -> Iterator[str]:
    """A page that shows a file, or the Python files of a folder. Search leaves it out."""
    yield f"---\nsearch: {{exclude: true}}\n---\n# {path.relative_to(ROOT).as_posix()}"
    for file in sorted(path.glob("*.py")) if path.is_dir() else [path]:
        if file != path:
            yield f"## {file.name}"
        language = "python" if file.suffix == ".py" else "text"
        yield f"````{language}\n{file.read_text(encoding='utf-8')}````"


def public_names() -> dict[str, dict[str, list[str]]]:
    """For each module in surface.txt, its names and their members."""
    surface = (ROOT / "surface.txt").read_text(encoding="utf-8")
    modules: dict[str, dict[str, list[str]]] = {}
    for module, name, members in re.findall(r"(?m)^(letup[\w.]*)\.(\w+).*((?:\n +\..*)*)", surface):
        modules.setdefault(module, {})[name] = re.findall(r"\n +\.(\w+)", members)
    return modules


def module_reference(module: str, names: dict[str, list[str]]) -> Iterator[str]:
    yield f"# {module}"
    for name, members in names.items():
        public = "|".join(members)
        yield f"::: {module}.{name}\n    options:\n      filters: ['^({public})$']"


def command_reference() -> Iterator[str]:
    yield "# Commands"
    for name, command in application().commands.items():
        context = click.Context(command, info_name=f"letup {name}", terminal_width=90)
        yield f"## letup {name}\n\n```text\n{command.get_help(context)}\n```"
