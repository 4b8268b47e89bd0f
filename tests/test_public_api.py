"""The documented names and their signatures.

public_api.txt has a line for each. To record a new name or a new optional parameter:
    PYTHONPATH=tests/helpers SKCRF_REQUIRE_EXTRAS=1 python tests/test_public_api.py
"""

import importlib
import inspect
import re
from pathlib import Path

from extras import is_installed

RECORD = Path(__file__).with_name("public_api.txt")
REFERENCE = Path(__file__).parents[1] / "docs" / "api.md"

# Pickles call skcrf.pickles, and the guide to migration documents the submodules of skcrf.compat.
OTHER_MODULES = [
    "skcrf.pickles",
    *(f"skcrf.compat.{name}" for name in ("metrics", "scorers", "trainer", "utils")),
]


def can_be_imported(name):
    return not name.startswith("skcrf.torch") or is_installed("torch")


def public_modules():
    names = re.findall(r"automodule:: (\S+)", REFERENCE.read_text(encoding="utf-8")) + OTHER_MODULES
    return [importlib.import_module(name) for name in names if can_be_imported(name)]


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


def test_the_record_has_one_line_for_each_name():
    names = list(map(name_in, recorded()))
    assert names == sorted(set(names))


def test_every_call_on_record_still_works():
    now = {name_in(line): line for line in public_api()}
    for line in filter(can_be_imported, recorded()):
        assert accepts_the_calls_of(now[name_in(line)], line), line


if __name__ == "__main__":
    test_every_call_on_record_still_works()  # so that recording cannot hide a break
    lines = sorted({name_in(line): line for line in recorded() + public_api()}.values(), key=name_in)
    RECORD.write_text("\n".join(lines) + "\n", encoding="utf-8")
