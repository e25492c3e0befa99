import os
import re
import subprocess

from support.recording import CTF_PLUGIN


def doctor(**env):
    done = subprocess.run([CTF_PLUGIN, "doctor"], env=os.environ | env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return dict(re.findall(r"^  (\S.*?)  +(.*)$", done.stdout, re.M))


def test_it_names_the_headers_and_what_they_allow(rocm):
    found = doctor()
    assert re.fullmatch(rf"\d+\.\d+ in {rocm.prefix}/include", found["HIP"])
    assert found["runtime_ctf_tool.so"] == "built"
    assert found["HIP calls"] == found["HSA calls"] == found["KFD calls"] == "yes"


def test_it_counts_counters_where_the_sdk_is(sdk_double):
    found = doctor(**sdk_double)
    assert (found["rocprofiler_ctf_tool.so"], found["Counters"]) == ("built", "yes, 3 on gfx906")


def test_it_says_why_with_no_compiler_and_no_rocm(tmp_path):
    found = doctor(CC="no-such-cc", ROCM_PATH=str(tmp_path), CTF_PLUGIN_CACHE=str(tmp_path))
    assert "no C compiler `no-such-cc`" in found["C compiler"]
    assert "no C compiler" in found["HIP calls"]
    assert found["HIP"].startswith("no: hip/amd_detail/hip_prof_str.h")
    assert found["Counters"].startswith(f"no: rocprofiler-sdk is not installed in {tmp_path}")
