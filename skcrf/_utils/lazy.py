"""Public names that are imported on first use, so that tagging never waits for scikit-learn."""

import sys
from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any


def lazy_names(
    package: str, homes: Mapping[str, str]
) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """A package's `__getattr__` and `__dir__`. `homes` has the module of each name, which may be that name."""
    names = vars(sys.modules[package])

    def get_attribute(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        module = import_module(f".{homes[name]}", package)
        names[name] = module if homes[name] == name else getattr(module, name)
        return names[name]

    def list_attributes() -> list[str]:
        return sorted({*homes, *names["__all__"], *(name for name in names if name.startswith("_"))})

    return get_attribute, list_attributes
