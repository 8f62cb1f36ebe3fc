import fcntl
import os
import shutil
import tempfile
from pathlib import Path

import pytest
from builds import CACHE, DEBIAN, EVERY_BUILD

pytest.register_assert_rewrite("jobs", "truth", "cluster", "cluster_jobs", "conditions", "interpreter", "pictures")

from pictures import browser, page, synthetic, wrong_tag  # noqa: E402, F401

ALL_CORES = sorted(os.sched_getaffinity(0))


def pytest_configure(config):
    config.addinivalue_line("markers", "every_build: needs more than Debian's MPICH; runs with MQDUMP_EVERY_BUILD=1")
    config.addinivalue_line("markers", "long: too slow for CI; runs with MQDUMP_LONG=1")
    config.addinivalue_line("markers", "whole_machine: has every core, and runs beside no other test")
    config.inicfg["empty_parameter_set_mark"] = "fail_at_collect"


def pytest_collection_modifyitems(config, items):
    if not EVERY_BUILD:
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("every_build")])
        items[:] = [item for item in items if not item.get_closest_marker("every_build")]
    if os.environ.get("MQDUMP_LONG") != "1":
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("long")])
        items[:] = [item for item in items if not item.get_closest_marker("long")]
    # Last, where they do not keep waiting for the others.
    items.sort(key=lambda item: item.get_closest_marker("whole_machine") is not None)


@pytest.fixture(scope="session")
def run_folder(pytestconfig, tmp_path_factory):
    """A folder that pytest-xdist's workers share."""
    own = tmp_path_factory.getbasetemp()
    return own.parent if hasattr(pytestconfig, "workerinput") else own


@pytest.fixture(autouse=True)
def cores(request, run_folder):
    """Ranks spin, so each worker keeps to its own cores, where it cannot starve another's test."""
    worker = getattr(request.config, "workerinput", {"workerid": "gw0", "workercount": 1})
    share = ALL_CORES[int(worker["workerid"].removeprefix("gw")) % len(ALL_CORES) :: worker["workercount"]]
    is_alone = request.node.get_closest_marker("whole_machine")
    with open(run_folder / "cores.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX if is_alone else fcntl.LOCK_SH)
        os.sched_setaffinity(0, ALL_CORES if is_alone else share)
        yield


@pytest.fixture(scope="session", autouse=True)
def environment(run_folder):
    """Each run learns its layouts afresh, and nothing reaches for the network."""
    # The MPICH builds and compiled files stay where they are.
    os.environ["MQDUMP_MPICH_CACHE"] = str(CACHE)
    os.environ.setdefault("CCACHE_DIR", str(Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "ccache")))
    os.environ["XDG_CACHE_HOME"] = str(run_folder / "cache")
    os.environ["DEBUGINFOD_URLS"] = ""


@pytest.fixture
def empty_cache(tmp_path):
    return {"XDG_CACHE_HOME": str(tmp_path / "cache")}


@pytest.fixture
def cluster():
    from cluster import Cluster  # only after they are registered for rewriting
    from jobs import learn

    learn(DEBIAN)
    with Cluster() as hosts:
        yield hosts
        print(hosts.log.read_text()[-4000:])


@pytest.fixture
def open_folder():
    """A folder that another user can reach, unlike pytest's own."""
    folder = Path(tempfile.mkdtemp(prefix="mqdump-test-"))
    folder.chmod(0o777)
    yield folder
    shutil.rmtree(folder)
