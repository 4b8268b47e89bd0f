"""The stub that mypy reads says what the compiled modules really offer."""

import ast
import inspect
from pathlib import Path

import pytest

from skcrf._core import kernels as _kernels

STUB = ast.parse(Path(_kernels.__file__).with_name("interface.pyi").read_text(encoding="utf-8"))


@pytest.mark.parametrize(
    "stub", [node for node in STUB.body if isinstance(node, ast.ClassDef)], ids=lambda node: node.name
)
def test_the_stub_has_the_compiled_names_and_parameters(stub):
    module = _kernels.choose_kernels(2)
    owner = module if stub.name == "Kernels" else getattr(module, stub.name)
    for node in stub.body:
        if isinstance(node, ast.AnnAssign):
            assert hasattr(owner, node.target.id)
        elif node.name != "__init__":  # Cython keeps no signature of that
            compiled = inspect.signature(getattr(owner, node.name)).parameters
            assert [name for name in compiled if name != "self"] == [each.arg for each in node.args.args[1:]]
