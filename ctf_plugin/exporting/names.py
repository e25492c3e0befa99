"""What processes and rows are called, in every kind of export."""

import functools
from collections.abc import Sequence

from ctf_plugin.format.schema import streams
from ctf_plugin.reading import Process
from ctf_plugin.reading.tables import ABSENT
from ctf_plugin.text import encodable


@functools.cache
def domain_title(domain: str) -> str:
    return streams()[domain].title


def process_names(processes: Sequence[Process]) -> dict[Process, str]:
    """Names that differ, since pids repeat across hosts and runs."""
    several_hosts = len({process.hostname for process in processes}) > 1
    several_runs = len({(p.hostname, p.folder) for p in processes}) > len({p.hostname for p in processes})
    names = {}
    for process in processes:
        name = f"{process.name or 'process'} (pid {process.pid})"
        if process.rank >= 0:
            name = f"rank {process.rank}: {name}"
        if several_hosts:
            name += f" on {process.hostname}"
        if several_runs:
            name += f" in {process.folder}"
        names[process] = encodable(name)
    return names


@functools.cache
def queue_name(domain: str, agent_id: int, queue_id: int, stream_id: int) -> str:
    """Work is in its HIP stream's row, whichever domain recorded it. HSA numbers its queues separately."""
    device = f"GPU {agent_id}" if agent_id >= 0 else "Host"
    if stream_id != ABSENT:
        return f"{device} queue {stream_id}"
    if domain == "hsa_activity":
        return f"{device} HSA copies"
    return f"{device} {'HSA queue' if domain == 'kernel_events' else 'queue'} {queue_id}"
