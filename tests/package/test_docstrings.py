import doctest
import importlib
from pathlib import Path

import pytest

import letup

SOURCE = Path(letup.__file__).parent
WITH_EXAMPLES = sorted(
    ".".join(file.relative_to(SOURCE.parent).with_suffix("").parts).removesuffix(".__init__")
    for file in SOURCE.rglob("*.py")
    if ">>> " in file.read_text("utf-8")
)


@pytest.mark.parametrize("name", WITH_EXAMPLES)
def test_the_examples_in_docstrings_give_what_they_show(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    public = {each: getattr(letup, each) for each in letup.__all__}
    known = {**public, "letup": letup, "virtual_time": letup.testing.virtual_time}
    result = doctest.testmod(importlib.import_module(name), extraglobs=known)
    assert (result.failed, result.attempted > 0) == (0, True)
