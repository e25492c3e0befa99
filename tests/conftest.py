"""One suite for any ROCm and any back end. docs/testing.md explains the options and fixtures."""

import os
import signal

import hypothesis
import pytest

from support import CACHE, CHECKOUT
from support.recording import Recorder
from support.rocm import HAS_GPU, Rocm

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[hypothesis.HealthCheck.too_slow],
)
hypothesis.settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--rocm", default=os.environ.get("ROCM_PATH"), help="the ROCm prefix to test")
    parser.addoption(
        "--hip-runtime", help="a folder of HIP libraries that programs load instead of the prefix's"
    )
    parser.addoption("--backend", default=os.environ.get("CTF_TEST_BACKEND"), help="passed on to `record`")


def pytest_configure(config):
    config.addinivalue_line("markers", "rocm: runs on AMD's real runtime; implied by the `rocm` fixture")
    config.addinivalue_line("markers", "stand_in: needs the stand-in driver or its logs, even beside a GPU")
    os.environ.setdefault("CTF_PLUGIN_CACHE", str(CACHE / "builds"))
    os.environ["CTF_PLUGIN_CFLAGS"] = f"{os.environ.get('CTF_PLUGIN_CFLAGS', '')} -Werror".strip()
    if prefix := config.getoption("--rocm"):
        os.environ["ROCM_PATH"] = prefix
    # A shell starts background jobs with SIGINT ignored, and the programs under test would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    config.pluginmanager.register(RealRuntimeGuard())


@pytest.hookimpl(tryfirst=True)  # before -m selects
def pytest_collection_modifyitems(items):
    for item in items:
        if "rocm" in item.fixturenames:
            item.add_marker("rocm")


class RealRuntimeGuard:
    """Fails a run of the whole suite in which nothing passed on AMD's runtime."""

    def __init__(self):
        self.passed = 0
        self.runtime = "runtime"

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item):
        result = yield
        self.passed += item.get_closest_marker("rocm") is not None
        if rocm := getattr(item, "funcargs", {}).get("rocm"):
            self.runtime = "HIP {}.{}".format(*rocm.version)
        return result

    def pytest_sessionfinish(self, session):
        config, chosen = session.config, session.config.option
        whole_suite = config.args_source != config.ArgsSource.ARGS and chosen.markexpr in ("", "rocm")
        narrowed = chosen.keyword or chosen.collectonly or getattr(chosen, "lf", False)
        if whole_suite and not narrowed and not self.passed:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter):
        driver = "a GPU or the stand-in driver" if HAS_GPU else "the stand-in driver"
        terminalreporter.write_line(
            f"Tests that passed on AMD's {self.runtime}, over {driver}: {self.passed}"
        )


@pytest.fixture(scope="session")
def rocm(pytestconfig):
    """Fails, and never skips, where ROCm is missing."""
    return Rocm.find(pytestconfig.getoption("--rocm"), pytestconfig.getoption("--hip-runtime"))


@pytest.fixture
def record(request, rocm, tmp_path_factory):
    recorder = Recorder(
        new_folder=lambda: tmp_path_factory.mktemp("run"),
        backend=request.config.getoption("--backend"),
        needs_stand_in=request.node.get_closest_marker("stand_in") is not None,
    )
    yield recorder
    recorder.close()


@pytest.fixture(scope="session")
def shared_data():
    """The folder of other people's profiler output from real GPUs, which the repository may not hold."""
    folder = CHECKOUT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip(f"needs profiler output from real GPUs in {folder}")
    return folder
