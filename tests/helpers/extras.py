"""Large packages, such as PyTorch and spaCy, which the plain test command does not install."""

import importlib
import os

import pytest


def is_installed(name):
    """With SKCRF_REQUIRE_EXTRAS=1, as in CI, a missing package is an error."""
    try:
        importlib.import_module(name)
    except ImportError:
        if os.environ.get("SKCRF_REQUIRE_EXTRAS") == "1":
            raise
        return False
    return True


def require(*names):
    """Skip the test, or the module that is being imported, unless all of these are installed."""
    for name in names:
        if not is_installed(name):
            reason = f'{name} is not installed: pip install -e ".[encoders]" pytorch-crf spacy onnxruntime onnxscript'
            pytest.skip(reason, allow_module_level=True)
