import ast
from collections import defaultdict
from pathlib import Path

import letup

SOURCE = Path(letup.__file__).parent
NAMED_AFTER_HTTPX = {"Client", "AsyncClient"}


def test_no_two_classes_have_one_name():
    files = defaultdict(list)
    for file in SOURCE.rglob("*.py"):
        for node in ast.parse(file.read_text("utf-8")).body:
            if isinstance(node, ast.ClassDef):
                files[node.name.lstrip("_")].append(file.relative_to(SOURCE).as_posix())
    repeated = {name: found for name, found in files.items() if len(found) > 1}
    assert {name: repeated[name] for name in repeated.keys() - NAMED_AFTER_HTTPX} == {}
