"""The API reference, from surface.txt and the docstrings, and the commands' help.

Each class has a page. Functions and exceptions are on the page of their module.
"""

import inspect
import pkgutil
import re
from collections.abc import Iterator
from dataclasses import dataclass

import click

from docs.site.pages import ROOT
from letup.cli.main import application

COMMANDS = "reference/commands.md"


@dataclass(frozen=True)
class Name:
    """A public name, such as `letup.jobs.Queue`."""

    module: str
    short: str
    members: tuple[str, ...]

    def __str__(self) -> str:
        return f"{self.module}.{self.short}"

    @property
    def value(self) -> object:
        return pkgutil.resolve_name(f"{self.module}:{self.short}")

    @property
    def has_page(self) -> bool:
        value = self.value
        is_class = isinstance(value, type) and not issubclass(value, BaseException)
        return is_class and value.__name__ == self.short

    @property
    def page(self) -> str:
        return f"reference/{self.module}/{self.short if self.has_page else 'index'}.md"

    @property
    def link(self) -> str:
        return self.page if self.has_page else f"{self.page}#{self}"


def public_names() -> list[Name]:
    surface = (ROOT / "surface.txt").read_text(encoding="utf-8")
    entries = re.findall(r"(?m)^(letup[\w.]*)\.(\w+).*((?:\n +\..*)*)", surface)
    return [
        Name(module, short, tuple(re.findall(r"\n +\.(\w+)", members)))
        for module, short, members in entries
    ]


def by_module(names: list[Name]) -> dict[str, list[Name]]:
    modules = sorted({name.module for name in names})
    return {module: [name for name in names if name.module == module] for module in modules}


def pages(names: list[Name], read_more: dict[Name, str]) -> dict[str, str]:
    """The text of each page. `read_more` has each name's links to the manual."""
    parts = {COMMANDS: commands()}
    for module, own in by_module(names).items():
        parts[f"reference/{module}/index.md"] = module_page(module, own, read_more)
    for name in names:
        if name.has_page:
            parts[name.page] = class_page(name, read_more[name])
    return {path: "\n\n".join(page) for path, page in parts.items()}


def navigation(names: list[Name]) -> list[object]:
    modules = [
        {module: [f"reference/{module}/index.md", *({n.short: n.page} for n in own if n.has_page)]}
        for module, own in by_module(names).items()
    ]
    return [{"API reference": modules}, COMMANDS]


def redirects(names: list[Name]) -> dict[str, str]:
    """Release 0.2.0 had each class on its module's page, and links there must still open."""
    return {
        f"reference/{name.module}/index.md#{anchor}": f"{name.page}#{anchor}"
        for name in names
        if name.has_page
        for anchor in [name, *(f"{name}.{member}" for member in name.members)]
    }


def module_page(module: str, names: list[Name], read_more: dict[Name, str]) -> Iterator[str]:
    yield f"# {module}"
    if rows := [f"| [`{n.short}`]({n.short}.md) | {summary(n)} |" for n in names if n.has_page]:
        yield "\n".join(["| class | summary |", "|---|---|", *rows])
    for name in names:
        if not name.has_page:
            yield docstrings(name)
            yield read_more[name]


def class_page(name: Name, read_more: str) -> Iterator[str]:
    yield f"# {name.short}"
    yield read_more
    yield docstrings(name)


def summary(name: Name) -> str:
    return (inspect.getdoc(name.value) or "").partition("\n\n")[0].replace("\n", " ")


def docstrings(name: Name) -> str:
    return f"::: {name}\n    options:\n      filters: ['^({'|'.join(name.members)})$']"


def commands() -> Iterator[str]:
    yield "# Commands"
    for name, command in application().commands.items():
        context = click.Context(command, info_name=f"letup {name}", terminal_width=90)
        yield f"## letup {name}\n\n```text\n{command.get_help(context)}\n```"
