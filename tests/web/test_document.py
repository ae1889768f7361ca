import json
import re

import pytest

from letup.web.bundler import compact_style, link
from letup.web.calculator import calculator
from letup.web.document import document, source


def test_the_calculator_is_under_250_kb():
    assert len(calculator().encode()) < 250_000


def test_a_title_or_data_cannot_become_markup():
    text = "</script></title><img src=x><!--\ud800"
    page = document(title=text[:-1], entry="dom.js", body="", data=[text])
    assert "<img" not in page
    assert json.loads(re.search('id="data">(.*?)</script>', page)[1]) == [text]
    assert page.encode()


def test_a_module_is_linked_once_and_before_those_that_need_it():
    modules = {
        "app/main.js": 'import { b } from "./b.js";\nimport { a as c } from "../a.js";\nMAIN;\n',
        "app/b.js": 'import { a } from "../a.js";\nexport function b() { SECOND }\n',
        "a.js": "export const a = FIRST;\n",
    }
    script = link("app/main.js", modules.get)
    assert re.findall("FIRST|SECOND|MAIN", script) == ["FIRST", "SECOND", "MAIN"]


def test_spaces_go_from_the_code_and_stay_in_its_text():
    texts = ['"a, \\" = b"', "`a = ${b}, c`", "/a, (b) = c/", "'a, b'", "1 - -2", "2 // a, b\n"]
    script = link("main.js", lambda name: "".join(f"  f(x, {text});\n" for text in texts))
    assert all(f"f(x,{text})" in script for text in texts)
    assert compact_style('a :is(b, c) {\n  content: "d: e";\n}\n') == 'a :is(b,c){content:"d: e";}'


@pytest.mark.parametrize("line", ["export default 1;", 'import * as a from "./a.js";'])
def test_a_form_that_cannot_be_inlined_is_refused(line):
    with pytest.raises(ValueError, match=r"main\.js: cannot inline"):
        link("main.js", lambda name: line)


def placeholders(entry, path=""):
    """Each text's path, with its placeholders. Plural forms count as one text."""
    if isinstance(entry, dict) and "other" in entry:
        entry = entry["other"]
    if isinstance(entry, str):
        return {path: set(re.findall(r"\{\w+\}", entry))}
    parts = entry.items() if isinstance(entry, dict) else enumerate(entry)
    return {k: v for key, part in parts for k, v in placeholders(part, f"{path}.{key}").items()}


def test_russian_has_every_english_text_with_the_same_placeholders():
    english, russian = (json.loads(source(f"calculator/texts/{c}.json")) for c in ("en", "ru"))
    assert placeholders(russian) == placeholders(english)
