"""No condition of the machine gives a traceback."""

import functools
import os
import resource
import subprocess

import pytest

from ctf_plugin import cli
from support import CHECKOUT
from support.recording import CTF_PLUGIN, PATIENCE

TRACE = CHECKOUT / "tests" / "format" / "version_1"
COMMANDS = [["report", TRACE], ["report", "--json", TRACE], ["check", TRACE], ["--help"]]
BAD_STDOUT = {
    "stdout is closed": lambda: os.close(1),
    "No space left on device": lambda: os.dup2(os.open("/dev/full", os.O_WRONLY), 1),
}


def run(arguments, prepare=None):
    command = [CTF_PLUGIN, *arguments]
    return subprocess.run(command, preexec_fn=prepare, capture_output=True, text=True, timeout=PATIENCE)


@pytest.fixture(scope="module", autouse=True)
def _reader_is_built():
    assert run(["report", TRACE]).returncode == 0


@pytest.mark.parametrize("arguments", COMMANDS, ids=["text", "json", "check", "help"])
@pytest.mark.parametrize("cause", BAD_STDOUT)
def test_a_result_that_cannot_be_written_is_an_error(arguments, cause):
    done = run(arguments, BAD_STDOUT[cause])
    assert (done.returncode, done.stderr) == (1, f"ctf-plugin: cannot write the result: {cause}\n")


@pytest.mark.parametrize("megabytes", [40, 70])
def test_too_little_memory_gets_one_line(megabytes):
    done = run(
        ["report", TRACE], functools.partial(resource.setrlimit, resource.RLIMIT_AS, (megabytes << 20,) * 2)
    )
    (line,) = done.stderr.splitlines()
    assert done.returncode == 1
    assert "memory" in line.lower() or "failed to map" in line
    assert "install" not in line


def test_an_allocation_that_fails_gets_one_line(capsys):
    assert cli.guarded(lambda: len(bytes(1 << 60))) == 1
    assert capsys.readouterr().err == "ctf-plugin: out of memory\n"


def test_a_fault_of_ours_keeps_its_traceback():
    with pytest.raises(KeyError):
        cli.guarded(lambda: {}["absent"])
