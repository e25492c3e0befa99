"""The compact layout's kernel names and short times, as babeltrace2 reads them."""

import os
import re
import subprocess

from support.core_programs import compile_against_core
from support.events import read_events


def test_30_000_names_are_each_in_the_metadata_once(tmp_path):
    program = compile_against_core("many_names", tmp_path)
    settings = {"CTF_PLUGIN_OUTPUT": str(tmp_path), "CTF_PLUGIN_COMPACT": "1"}
    subprocess.run([program, "30000"], env=os.environ | settings, check=True)
    names = [*(f"kernel_{number}" for number in range(30_000)), '*/ "odd" /* \\ \n', "x" * 70_000]
    kernels = read_events(tmp_path / "CTF_trace", "hip_op_begin")
    assert len(kernels) == 60_003
    assert [e["kernel_name"] for e in kernels] == [names[e["queue_id"]] for e in kernels]
    metadata = (tmp_path / "CTF_trace/metadata").read_text()
    assert len(re.findall(r'"kernel_\d', metadata)) == 30_000
    assert len(metadata) < 4 << 20
