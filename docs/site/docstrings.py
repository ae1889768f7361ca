"""Griffe extensions that show docstrings' examples as code, and the values of defaults."""

import inspect
from collections.abc import Set
from typing import Any

from griffe import ExprAttribute, ExprName, Extension, Function, Module, Object

from docs.site.reference import public_names


class DoctestExamples(Extension):
    """Griffe reads `>>>` lines only under the plural heading, and Markdown has no `::`."""

    def on_instance(self, *, obj: Object, **_: Any) -> None:
        if obj.docstring:
            text = obj.docstring.value.replace("\nExample:\n", "\nExamples:\n")
            obj.docstring.value = text.replace("::\n", ":\n")


class DefaultValues(Extension):
    """Shows `lease=10.0` where the source has `lease=LEASE`."""

    def on_package(self, *, pkg: Module, **_: Any) -> None:
        for name in public_names():
            documented = pkg.modules_collection[str(name)]
            if documented.is_function:
                show_values(documented, name.value)
            elif documented.is_class:
                for member, function in documented.all_members.items():
                    if member in ("__init__", *name.members) and function.is_function:
                        show_values(function, getattr(name.value, member))


def show_values(documented: Function, function: Any) -> None:
    for parameter in documented.parameters:
        if isinstance(parameter.default, ExprName | ExprAttribute):
            value = inspect.signature(function).parameters[parameter.name].default
            parameter.default = repr(tuple(sorted(value)) if isinstance(value, Set) else value)
