"""Links both ways between the manual and what only the site has: the reference and the calculator.

A page is about the public names that it mentions most. It links to them under its title, and
each name links back to the pages that mention it most or, if none does, its module.
"""

import re
from collections import Counter

from docs.site.pages import replace_in_prose
from docs.site.reference import Name

NAMES_OF_A_PAGE = 6
PAGES_OF_A_NAME = 4
# These mention many names, and explain none.
NOT_ABOUT_THE_API = {"architecture.md", "benchmarks.md", "changelog.md", "contributing.md"}
TITLE = re.compile(r"(?m)^# (.*)")


def linked(manual: dict[str, str], names: list[Name]) -> dict[str, str]:
    """The manual, with links to the reference and the calculator."""
    mentioned = mentions(manual, names)
    pages = {}
    for page, text in manual.items():
        about = [name for name, _ in mentioned[page].most_common(NAMES_OF_A_PAGE)]
        lines = []
        if page == "calculator.md" or "](calculator.md" in text:
            lines.append("[Open the backoff calculator](calculator.html)")
        if about:
            links = ", ".join(f"[`{label(name)}`]({name.link})" for name in about)
            lines.append(f"[API reference](reference/letup/index.md): {links}")
        title_end = TITLE.search(text).end()
        rest = with_name_links(text[title_end:], list(mentioned[page]))
        pages[page] = f"{text[:title_end]}\n\n{aside(lines)}{rest}"
    return pages


def read_more(manual: dict[str, str], names: list[Name]) -> dict[Name, str]:
    """For each name, a paragraph of links to the manual, for a page in reference/MODULE/."""
    mentioned = mentions(manual, names)
    paragraphs = {}
    for name in names:
        module = [other for other in names if other.module == name.module]
        counts = pages_about([name], mentioned) or pages_about(module, mentioned)
        links = ", ".join(
            f"[{TITLE.search(manual[page])[1]}](../../{page})"
            for page, _ in counts.most_common(PAGES_OF_A_NAME)
        )
        paragraphs[name] = aside([f"In the manual: {links}"] if links else [])
    return paragraphs


def pages_about(names: list[Name], mentioned: dict[str, Counter[Name]]) -> Counter[str]:
    return +Counter({page: sum(own[name] for name in names) for page, own in mentioned.items()})


def with_link_to_manual(calculator: str) -> str:
    tools = '<div class="tools">'
    return calculator.replace(tools, f'{tools}<a lang="en" href="calculator/">Manual</a>', 1)


def mentions(manual: dict[str, str], names: list[Name]) -> dict[str, Counter[Name]]:
    """How often each page mentions each name."""
    return {
        page: +Counter({name: len(re.findall(mention(name, text), text)) for name in names})
        if page not in NOT_ABOUT_THE_API
        else Counter()
        for page, text in manual.items()
    }


def mention(name: Name, text: str) -> str:
    """A pattern for a name in this text.

    A class's short name counts only where its module is named, as `Client` may be anyone's.
    A function's never does, as `deadline` is also a setting.
    """
    pattern = rf"{re.escape(str(name))}\b|from {name.module} import .*\b{name.short}\b"
    if name.short[0].isupper() and re.search(rf"{re.escape(name.module)}\b", text):
        return rf"{pattern}|(?<=`){name.short}(?=[`(.])"
    return pattern


def with_name_links(text: str, names: list[Name]) -> str:
    """Links the first code span that starts with each name, outside headings and other links."""
    unlinked = {name: re.compile(mention(name, text)) for name in names}

    def link(found: re.Match[str]) -> str:
        if found["code"]:
            for name, pattern in unlinked.items():
                if pattern.match(found[0], 1):
                    del unlinked[name]
                    return f"[{found[0]}]({name.link})"
        return found[0]

    return replace_in_prose(r"(?m:^#.*)|\[[^][]*\]\([^)]*\)|(?P<code>`[^`]+`)", link, text)


def label(name: Name) -> str:
    return str(name).removeprefix("letup.")


def aside(lines: list[str]) -> str:
    return "<br>".join(lines) + "\n{.crosslinks data-search-exclude=true}\n" if lines else ""
