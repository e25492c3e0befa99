"""A process that makes a trace of its own says so on its stderr."""

import os
import subprocess

from support.core_programs import compile_against_core
from support.traces import count_events


def test_a_stderr_that_nobody_reads_does_not_kill_the_program(tmp_path):
    program = compile_against_core("stragglers", tmp_path)
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([program], env=os.environ | {"CTF_PLUGIN_OUTPUT": str(tmp_path)}, stderr=writer)
    os.close(writer)
    assert done.returncode == 0
    assert count_events(tmp_path)["hip_op_end"] == 601
