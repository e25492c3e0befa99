"""The stacks of a recording, as its reader gives them."""

import json
import subprocess

import ctf_plugin
from ctf_plugin.reading.stacks import Stacks
from support.recording import CTF_PLUGIN


def stacks_of_calls(directory, function="hipDeviceSynchronize"):
    """The frames of each such call, in the order of the calls."""
    trace = ctf_plugin.open(directory)
    stacks, found = Stacks(*trace.folders), []
    with trace.read("calls") as reading:
        for batch in reading:
            for name, process, stack_id in batch["calls"].rows("name", "process", "stack_id"):
                if batch.legend.names[name] == function:
                    found.append(stacks.frames(batch.legend.processes[process].pid, stack_id))
    return found


def report_of(directory, *options):
    return json.loads(subprocess.check_output([CTF_PLUGIN, "report", "--json", *options, directory]))


def line_of(path, text):
    (number,) = (number for number, line in enumerate(path.read_text().splitlines(), 1) if text in line)
    return number


def kernels_by_line(report):
    return {source["line"]: source["kernels"] for source in report["sources"] if source["kernels"]}
