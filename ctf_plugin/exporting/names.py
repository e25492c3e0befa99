"""What processes and rows are called, in every kind of export."""

from collections.abc import Sequence

from ctf_plugin.reading import Operation, Process

DOMAIN_NAMES = {"roctx": "rocTX", "hip_api": "HIP", "hsa_api": "HSA", "kfd_api": "KFD"}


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
        names[process] = name
    return names


def queue_name(operation: Operation) -> str:
    device = f"GPU {operation.agent_id}" if operation.agent_id >= 0 else "Host"
    if operation.domain == "hsa_activity":
        return f"{device} HSA copies"
    # HIP and HSA number their queues separately.
    return f"{device} {'HSA queue' if operation.domain == 'kernel_events' else 'queue'} {operation.queue_id}"
