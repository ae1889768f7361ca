"""Makes the reference show the docstrings' examples as code."""

from typing import Any

from griffe import Extension, Object


class DoctestExamples(Extension):
    """Griffe reads `>>>` lines only under the plural heading, and Markdown has no `::`."""

    def on_instance(self, *, obj: Object, **_: Any) -> None:
        if obj.docstring:
            text = obj.docstring.value.replace("\nExample:\n", "\nExamples:\n")
            obj.docstring.value = text.replace("::\n", ":\n")
