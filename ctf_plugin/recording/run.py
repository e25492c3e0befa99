"""One traced run of a program."""

import os
import sys

from ctf_plugin.building.core import CORE_LIBRARY
from ctf_plugin.building.shims import shims_folder
from ctf_plugin.core.library import load
from ctf_plugin.core.trace import Trace
from ctf_plugin.messages import UserError, say
from ctf_plugin.recording import cluster
from ctf_plugin.recording.backends import add_backends, assign_streams
from ctf_plugin.recording.counters import check_collection
from ctf_plugin.recording.environment import base_environment, tracing_environment
from ctf_plugin.recording.request import Request, idle_filters
from ctf_plugin.recording.summary import closing_lines
from ctf_plugin.recording.supervisor import become, find_program, supervise
from ctf_plugin.recording.switch import marked_as_running
from ctf_plugin.recording.thread_trace import collecting_thread_trace


def _print_report(trace: Trace) -> None:
    from ctf_plugin.reporting import print_report  # Slow to import.

    try:
        print_report(trace.path, sys.stderr)
    except UserError as error:
        say(f"no report: {error}")  # The exit status stays the program's.


def _run(request: Request, environment: dict[str, str], trace: Trace, simulated: bool) -> int:
    said: set[str] = set()

    def pass_on_notices() -> None:
        for notice in trace.notices():
            if notice not in said:
                said.add(notice)
                say(notice)

    status = supervise(request.program, environment, pass_on_notices)
    trace.finish()
    pass_on_notices()
    if status < 0 and assign_streams(request)["roctracer"]:
        say("the records that roctracer still held are lost, and cannot be counted")
    for line in closing_lines(trace, request, simulated):
        say(line)
    if request.stats and trace.exists():
        _print_report(trace)
    return status


def record(request: Request, is_last: bool = True) -> int:
    """Return the program's exit status, or minus the signal that ended it."""
    if os.path.exists(os.environ.get("CTF_PLUGIN_RUN", "")):
        raise UserError("this command is itself being traced; leave out the inner or the outer tracer")
    program = find_program(request.program[0])
    cluster.check_directory(request.directory)
    for domain in idle_filters(request):
        say(f"the {domain.name} filter does nothing without {domain.flag}")
    check_collection(request)
    shims = shims_folder(program)
    rank = load(shims / CORE_LIBRARY).ctf_rank_from_environment()
    if (
        request.ranks
        and cluster.is_ranks_own_launcher(rank)
        and not any(rank in span for span in request.ranks)
    ):
        say(f"rank {rank} is not in --ranks, and runs untraced")
        if not is_last:
            return supervise(request.program, base_environment(request), lambda: None)
        become(request.program, base_environment(request))

    environment = tracing_environment(request, shims)
    add_backends(environment, request, shims, program)
    simulated = "NULLGPU_TOPOLOGY" in environment
    directory = cluster.expand_directory(request.directory, rank)
    trace = Trace(
        shims / CORE_LIBRARY,
        directory,
        {"source": "record", "simulated": simulated},
        shared=True,
        job=cluster.job_identity(rank, simulated),
        rank=rank,
        max_size=request.max_size,
    )
    # By path, so that it reaches even a process whose parent closed every descriptor.
    environment["CTF_PLUGIN_RUN"] = f"/proc/{os.readlink('/proc/self')}/fd/{trace.shared_fd}"
    environment["CTF_PLUGIN_OUTPUT"] = str(directory.absolute())
    try:
        with marked_as_running(trace.path), collecting_thread_trace(request, environment, directory):
            return _run(request, environment, trace, simulated)
    finally:
        trace.close()
