"""The repository's Markdown, as the site has it.

Pages link to each other as files of the repository, so that they also read well on GitHub.
`site_path` says where the site has each of those files.
"""

import posixpath
import re
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

from pymdownx.slugs import slugify

ROOT = Path(__file__).parents[2]
TOP_PAGES = {
    "README.md": "index.md",
    "CHANGELOG.md": "changelog.md",
    "CONTRIBUTING.md": "contributing.md",
}
CODE_BLOCK = r"(?ms:^ *(?P<fence>```+).*?^ *(?P=fence)$)"
LOCAL_LINK = r"(?<=\]\()(?!\w+:)[^)#\s]+"
PICTURE = r"(?m:^!\[[^]]*\]\((?P<file>[^)]+)\)$)"
REPOSITORY_ONLY = re.compile(r"(?ms)^<!-- repository only -->$.*?^<!-- end -->$\n?")


def manual() -> dict[str, str]:
    """The text of each page, by its path on the site."""
    return {
        site_path(page): with_numbered_anchors(with_picture_links(with_site_links(page, text)))
        for page, text in sources().items()
    }


def listings() -> dict[str, str]:
    """A page for each other file or folder of the repository that the manual links to."""
    return {
        site_path(target): "\n\n".join(listing(ROOT / target))
        for target in link_targets()
        if site_path(target).startswith("source/") and (ROOT / target).exists()
    }


def missing_files() -> list[str]:
    """Zensical checks the links to pages, but not those to pictures."""
    return sorted(target for target in link_targets() if not (ROOT / target).exists())


def link_targets() -> set[str]:
    return {
        resolve(page, link)
        for page, text in sources().items()
        for link in re.findall(LOCAL_LINK, re.sub(CODE_BLOCK, "", text))
    }


def sources() -> dict[str, str]:
    pages = [*TOP_PAGES, *sorted(f"docs/{file.name}" for file in ROOT.glob("docs/*.md"))]
    return {page: REPOSITORY_ONLY.sub("", (ROOT / page).read_text("utf-8")) for page in pages}


def site_path(path: str) -> str:
    if path.startswith("docs/") and not path.startswith("docs/site"):
        return path.removeprefix("docs/")
    return TOP_PAGES.get(path, f"source/{path}.md")


def resolve(page: str, link: str) -> str:
    return posixpath.normpath(posixpath.join(posixpath.dirname(page), link))


def replace_in_prose(pattern: str, replacement: Callable[[re.Match[str]], str], text: str) -> str:
    """Like `re.sub`, but leaves blocks of code as they are."""
    return re.sub(
        f"{CODE_BLOCK}|{pattern}",
        lambda found: found[0] if found["fence"] else replacement(found),
        text,
    )


def with_site_links(page: str, text: str) -> str:
    return replace_in_prose(LOCAL_LINK, lambda link: site_path(resolve(page, link[0])), text)


def with_picture_links(text: str) -> str:
    """Links each picture to its file, which a phone can zoom."""
    caption = "<small>Open at full size</small>"
    return replace_in_prose(
        PICTURE, lambda found: f"[{found[0]}{caption}]({found['file']}){{.picture}}", text
    )


def with_numbered_anchors(text: str) -> str:
    """Gives a repeated heading GitHub's anchor, `fixed-1`, in place of `fixed_1`."""
    seen: Counter[str] = Counter()

    def numbered(heading: re.Match[str]) -> str:
        anchor = slugify(case="lower")(heading["title"], "-")
        repeats = seen[anchor]
        seen[anchor] += 1
        return f"{heading[0]} {{#{anchor}-{repeats}}}" if repeats else heading[0]

    return replace_in_prose(r"(?m:^#+ (?P<title>.*))", numbered, text)


def listing(path: Path) -> Iterator[str]:
    """A page that shows a file, or the Python files of a folder. Search leaves it out."""
    yield f"---\nsearch: {{exclude: true}}\n---\n# `{path.relative_to(ROOT).as_posix()}`"
    for file in sorted(path.glob("*.py")) if path.is_dir() else [path]:
        if file != path:
            yield f"## `{file.name}`"
        language = "python" if file.suffix == ".py" else "text"
        yield f"````{language}\n{file.read_text(encoding='utf-8')}````"
