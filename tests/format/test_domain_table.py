"""One entry in barectf_config/domains.yaml reaches the launcher, the C and the reader."""

import os
import shutil
import subprocess
import sys

import pytest

from ctf_plugin.format import schema
from ctf_plugin.sources import BARECTF_CONFIG, PACKAGE, TOOL_SHIMS

NUMBER = len(schema.streams())
ENTRY = f"""
  rccl:
    title: RCCL
    flag: {{name: --rccl-trace, help: collectives}}
    job_keys: [[rccl_trace]]
    filters: {{}}
    streams:
      rccl_api:
        number: {NUMBER}
        spans: [call]
        loss_unit: calls
        backends: [runtime]
        calls: ["%s_enter", "%s_leave"]
        context: *call_context
"""


@pytest.fixture(scope="module")
def python_with_new_domain(tmp_path_factory):
    """Runs code on a copy of the project in which only the table differs."""
    copy = tmp_path_factory.mktemp("project")
    for folder in PACKAGE, BARECTF_CONFIG, TOOL_SHIMS:
        shutil.copytree(folder, copy / folder.name)
    with (copy / "barectf_config" / "domains.yaml").open("a") as table:
        table.write(ENTRY)

    def run(*arguments):
        command = [sys.executable, *map(str, arguments)]
        environment = os.environ | {"COLUMNS": "200"}
        return subprocess.check_output(command, cwd=copy, env=environment, text=True)

    return run


def test_a_new_domain_has_its_flag_and_filters(python_with_new_domain):
    words = " ".join(python_with_new_domain("-m", "ctf_plugin", "record", "--help").split())

    assert "--rccl-trace collectives" in words
    assert "--rccl-filter-out A,B no RCCL calls whose names" in words


def test_a_new_domain_has_its_enumerator_and_facts_in_c(python_with_new_domain):
    code = python_with_new_domain(
        "-c", "from ctf_plugin.generator.render import render_schema; print(*render_schema().values())"
    )

    assert f"CTF_RCCL_API = {NUMBER}," in code
    facts = code.partition("[CTF_RCCL_API] = {")[2].partition("}")[0]
    assert '.begin_pattern = "%s_enter"' in facts
    assert ".loss_unit = CTF_LOSS_UNIT_CALLS" in facts


def test_a_new_domain_is_read_among_the_calls(python_with_new_domain):
    names = python_with_new_domain(
        "-c", "from ctf_plugin.format import schema; print(*schema.streams_of('call'))"
    )

    assert names.split() == [*schema.streams_of("call"), "rccl_api"]


def test_released_streams_keep_their_numbers():
    released = (
        "hip_api hsa_api kfd_api hip_activity hsa_activity kernel_events counters roctx metrics "
        "strings_association losses memory_accesses att_summary att_occupancy att_waves att_samples "
        "memory_ops"
    )

    assert [schema.streams()[name].number for name in released.split()] == list(range(17))


def test_a_cause_is_read_before_its_effect():
    order = "roctx hip_api hsa_api kfd_api kernel_events hip_activity hsa_activity counters"

    assert [name for name in schema.span_streams() if name in order.split()] == order.split()


def test_a_launch_neither_parses_nor_validates_yaml():
    code = "import sys, ctf_plugin.commands.record; print(*{'yaml', 'jsonschema'} & set(sys.modules))"

    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == []
