"""Our clock agrees with LTTng's, so the two traces of one run read as one."""

import os
import shutil
import signal
import subprocess

import pytest

from support.events import read_events


@pytest.fixture
def lttng(tmp_path):
    """Runs `lttng` against a session daemon of our own, which only root would have to share."""
    if not shutil.which("lttng-sessiond"):
        pytest.skip("needs lttng-tools and liblttng-ust-dev")
    env = os.environ | {"LTTNG_HOME": str(tmp_path)}
    is_running = (
        subprocess.run(["lttng", "--no-sessiond", "list"], env=env, capture_output=True).returncode == 0
    )
    pid_file = tmp_path / "pid"
    if not is_running:
        subprocess.run(
            ["lttng-sessiond", "--daemonize", "--no-kernel", f"--pidfile={pid_file}"], env=env, check=True
        )
    yield lambda *words: subprocess.run(["lttng", *words], env=env, check=True, capture_output=True)
    if not is_running:
        os.kill(int(pid_file.read_text()), signal.SIGTERM)


def test_one_timeline_with_lttng(record, rocm, lttng, tmp_path):
    program = rocm.compile("lttng_ticks", "-llttng-ust")
    lttng("create", f"--output={tmp_path / 'both/lttng'}")
    lttng("enable-event", "--userspace", "lttng_ust_tracef:*")
    lttng("start")
    record(program=[program], env={"LTTNG_HOME": tmp_path}, directory=tmp_path / "both")
    lttng("destroy")
    events = read_events(tmp_path / "both", "lttng_ust_tracef:event", "hipGetDeviceBegin")
    calls = [e.wall_time for e in events if e.name == "hipGetDeviceBegin"]
    ticks = [e.wall_time for e in events if e.name != "hipGetDeviceBegin"]
    assert len(calls) == 200
    for before, call, after in zip(ticks[::2], calls, ticks[1::2], strict=True):
        assert before - 100_000 < call < after + 100_000
