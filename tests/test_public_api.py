"""The public names and signatures, and the direction of imports.

public_api.txt keeps every line that was ever released, so a signature that has grown has several. To add lines:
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


def recorded():
    return RECORD.read_text(encoding="utf-8").splitlines()


def name_in(line):
    return line.partition("(")[0]


def parameters_in(line):
    """Those that may be given by position, and those that may not, each with its default."""
    positional, _, by_keyword = line.partition("(")[2].removesuffix(")").partition("*, ")
    return [[each for each in part.split(", ") if each] for part in (positional, by_keyword)]


def accepts_the_calls_of(now, before):
    (positional, by_keyword), (old_positional, old_by_keyword) = parameters_in(now), parameters_in(before)
    added = {*positional, *by_keyword} - {*old_positional, *old_by_keyword}
    keeps_old = positional[: len(old_positional)] == old_positional and set(old_by_keyword) <= set(by_keyword)
    return keeps_old and all("=" in parameter for parameter in added)


def test_every_public_name_and_signature_is_on_record():
    assert set(public_api()) - set(recorded()) == set()


def test_every_call_on_record_still_works():
    now = {name_in(line): line for line in public_api()}
    for line in filter(can_be_imported, recorded()):
        assert accepts_the_calls_of(now[name_in(line)], line), line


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
    lines = sorted(dict.fromkeys(recorded() + public_api()), key=name_in)
    RECORD.write_text("\n".join(lines) + "\n", encoding="utf-8")
