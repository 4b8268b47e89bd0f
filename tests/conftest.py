import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def corpora():
    """The folder of real corpora. A test that asks for it is skipped unless SKCRF_DATA names one."""
    folder = os.environ.get("SKCRF_DATA")
    if not folder:
        pytest.skip("set SKCRF_DATA to run the tests on real corpora")
    return Path(folder)
