"""The public names and signatures, and the direction of imports.

Lines of public_api.txt may be added to, never taken away. To record additions:
    PYTHONPATH=tests/helpers SKCRF_REQUIRE_EXTRAS=1 python tests/test_public_api.py
"""

import ast
import importlib
import inspect
import pkgutil
from pathlib import Path

from extras import is_installed

import skcrf

RECORD = Path(__file__).with_name("public_api.txt")

# A module may import from its own layer and from those before it.
LAYERS = [
    "_version _utils",
    "_matrix _kernels",
    "_labels",
    "_model",
    "_review _training _text",
    "_markov _features encoders datasets metrics",
    "_prediction",
    "_estimators",
    "_tagger _distributed inference torch",
    "io model_selection plot dask",
    "compat _extractor",
    "_storage",
    "runtime",
    "__init__ cli __main__",
]


def can_be_imported(name):
    return not name.startswith("skcrf.torch") or is_installed("torch")


def public_modules():
    names = (module.name for module in pkgutil.walk_packages(skcrf.__path__, "skcrf."))
    public = [name for name in names if "._" not in name and can_be_imported(name)]
    return [skcrf, *map(importlib.import_module, public)]


def signature_of(function):
    parameters = [
        each.replace(annotation=each.empty) for each in inspect.signature(function).parameters.values()
    ]
    return str(inspect.Signature(parameters))


def lines_for(name, value):
    is_code = inspect.isclass(value) or inspect.isfunction(value)
    yield name + (signature_of(value) if is_code and not _is_builtin_kind(value) else "")
    ours = [cls for cls in getattr(value, "__mro__", ()) if cls.__module__.startswith("skcrf")]
    for member in sorted({member for cls in ours for member in vars(cls)}):
        if not member.startswith("_") and not member.endswith("_request"):
            found = getattr(value, member)
            yield f"{name}.{member}" + (signature_of(found) if inspect.isroutine(found) else "")


def _is_builtin_kind(value):
    return inspect.isclass(value) and issubclass(value, (list, dict, Exception))


def public_api():
    return [
        line
        for module in public_modules()
        for name in sorted(module.__all__)
        for line in lines_for(f"{module.__name__}.{name}", getattr(module, name))
    ]


def test_the_public_names_and_signatures_are_those_on_record():
    assert public_api() == list(filter(can_be_imported, RECORD.read_text(encoding="utf-8").splitlines()))


def test_imports_go_one_way():
    layer_of = {name: depth for depth, names in enumerate(LAYERS) for name in names.split()}
    root, upward = Path(skcrf.__file__).parent, []
    for path in root.rglob("*.py"):
        parts = path.relative_to(root).with_suffix("").parts
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.level == len(parts):
                targets = [node.module.split(".")[0]] if node.module else [alias.name for alias in node.names]
                depths = [layer_of.get(target, layer_of["__init__"]) for target in targets]
                if max(depths) > layer_of[parts[0]]:
                    upward.append(f"{'/'.join(parts)} imports {targets}")
    assert upward == []


if __name__ == "__main__":
    RECORD.write_text("\n".join(public_api()) + "\n", encoding="utf-8")
