"""Joins JavaScript modules into one script, and makes scripts and styles smaller.

A page opened from disk cannot import files, so each module becomes a function that returns its
exports. This needs only the two forms that our modules use, and rejects any other:

    import { name, other as alias } from "./relative.js";
    export function name / export const name / export class Name
"""

import posixpath
import re
from collections.abc import Callable
from graphlib import TopologicalSorter

_IMPORT = re.compile(r'^import \{([^}]*)\} from "(\.[^"]+)";\n', re.MULTILINE)
_EXPORT = re.compile(r"^export ((?:async )?function\*?|const|class) (\w+)", re.MULTILINE)
_OTHER_FORM = re.compile(r"^(?:import|export)\b.*", re.MULTILINE)
_COMMENT = re.compile(r"^ *(?://.*|/\*(?:[^*]|\*(?!/))*\*/)\n", re.MULTILINE)
_TYPE_CAST = re.compile(r"/\*\* @type \{.*?\} \*/ ")
# Text to keep is a plain string, or the rest of a line from what may start a template, a pattern
# or a comment. Outside those, the space or line break beside most punctuation can go.
_SCRIPT_SPACE = re.compile(
    r"""(?P<keep>"(?:\\.|[^"\\])*"|[`'/].*\n)|(?<=[=,:;{(\[?<>|&*])\s| (?=[={}(\[?:<>|&*!])"""
)
_STYLE_SPACE = re.compile(r"""(?P<keep>"[^"]*")|(?<=[:;,{}])\s| (?=\{)""")


def link(entry: str, read: Callable[[str], str]) -> str:
    """One script that runs the module `entry`, after each module that it needs."""
    scripts: dict[str, str] = {}
    needs: dict[str, list[str]] = {}
    variables: dict[str, str] = {}

    def variable(name: str) -> str:
        return variables.setdefault(name, f"${len(variables)}")

    pending = [entry]
    while pending:
        if (name := pending.pop()) not in scripts:
            scripts[name], needs[name] = _enclose(name, read(name), variable)
            pending += needs[name]
    script = "".join(scripts[name] for name in TopologicalSorter(needs).static_order())
    return _compact(script, _SCRIPT_SPACE)


def compact_style(source: str) -> str:
    """A style sheet without its comments and needless spaces."""
    return _compact(source, _STYLE_SPACE)


def _compact(source: str, space: re.Pattern[str]) -> str:
    """Drops indentation, empty lines, type casts, whole-line comments and what `space` finds.

    It is safe because no string in our sources spans lines.
    """
    source = _TYPE_CAST.sub("", _COMMENT.sub("", source))
    return space.sub(r"\g<keep>", re.sub(r"^\s+", "", source, flags=re.MULTILINE))


def _enclose(name: str, source: str, variable: Callable[[str], str]) -> tuple[str, list[str]]:
    """The module as one statement, and the modules that must run before it."""
    needs = []

    def bind(found: re.Match[str]) -> str:
        needs.append(posixpath.normpath(posixpath.join(posixpath.dirname(name), found[2])))
        return f"const {{{found[1].replace(' as ', ': ')}}} = {variable(needs[-1])};\n"

    source = _IMPORT.sub(bind, source)
    exports = ", ".join(exported for _, exported in _EXPORT.findall(source))
    source = _EXPORT.sub(r"\1 \2", source)
    if other := _OTHER_FORM.search(source):
        raise ValueError(f"{name}: cannot inline {other[0]!r}; use named imports and exports")
    return f"const {variable(name)} = (() => {{\n{source}return {{ {exports} }};\n}})();\n", needs
