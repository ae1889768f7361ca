"""A Markdown extension that keeps each word of inline code on one line.

CSS alone cannot: a browser breaks `--max-spend` at a hyphen wherever it may break at a space.
"""

from xml.etree.ElementTree import Element, SubElement

from markdown import Extension, Markdown
from markdown.treeprocessors import Treeprocessor

# Outside a table, which can scroll, a longer word may have to break to fit a phone.
LONGEST_IN_PROSE = 28


class WholeWords(Extension):
    def extendMarkdown(self, md: Markdown) -> None:
        md.treeprocessors.register(_WordSpans(md), "whole_words", priority=1)


class _WordSpans(Treeprocessor):
    def run(self, root: Element) -> None:
        in_tables = set(root.findall(".//table//code"))
        for code in root.findall(".//code"):
            words, code.text = (code.text or "").split(" "), None
            for number, word in enumerate(words, 1):
                whole = code in in_tables or len(word) <= LONGEST_IN_PROSE
                span = SubElement(code, "span", {"class": "word"} if whole else {})
                span.text, span.tail = word, " " if number < len(words) else None
