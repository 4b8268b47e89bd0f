import importlib
import os
from pathlib import Path

import pytest
from learners import LEARNERS

from skcrf._core.kernels import AVAILABLE


@pytest.fixture(scope="session", autouse=True)
def outside_the_checkout(tmp_path_factory):
    """There, a process that a test starts would import the sources in place of the installed package."""
    with pytest.MonkeyPatch.context() as patch:
        if os.environ.get("SKCRF_DATA"):
            patch.setenv("SKCRF_DATA", os.path.abspath(os.path.expanduser(os.environ["SKCRF_DATA"])))
        patch.chdir(tmp_path_factory.mktemp("cwd"))
        yield


@pytest.fixture(scope="session")
def corpora():
    """The folder of real corpora. A test that asks for it is skipped unless SKCRF_DATA names one."""
    folder = os.environ.get("SKCRF_DATA")
    if not folder:
        pytest.skip("set SKCRF_DATA to run the tests on real corpora")
    return Path(folder)


@pytest.fixture(params=[(name, space) for name in AVAILABLE for space in ("scaled", "log")], ids="-".join)
def kernels(request, monkeypatch):
    """Run a test on every instruction set, scaled and in log space. Gives the modules by their bits."""
    name, space = request.param
    monkeypatch.setenv("SKCRF_KERNELS", name)
    modules = {bits: importlib.import_module(f"skcrf._core.kernels.{name}_{bits}") for bits in (32, 64)}
    for module in modules.values():
        module.force_log_space(space == "log")
    yield modules
    for module in modules.values():
        module.force_log_space(False)


@pytest.fixture(params=LEARNERS)
def learner(request):
    return LEARNERS[request.param]


@pytest.fixture(params=[name for name, learner in LEARNERS.items() if learner.takes_features])
def featured(request):
    """Each learner that takes features, not words."""
    return LEARNERS[request.param]
