"""Reads each folder: the processes of one run on one host."""

import functools
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from ctf_plugin.diagnosing.observing.participant import (
    DECODED_STREAMS,
    EVENTS_AT_FIRST_SIGHT,
    GPU_STREAMS,
    SECOND,
    Participant,
)
from ctf_plugin.diagnosing.observing.queues import longest_runs, progress_from
from ctf_plugin.reading.account import FolderAccount, State
from ctf_plugin.reading.source import DamagedTraceError
from ctf_plugin.reading.tails import Tail, Tails
from ctf_plugin.reading.workers import in_processes, workers_for

_FEWEST_HOSTS_PER_WORKER = 4
_EVENTS_SINCE_A_FAULT = 100_000


class Host(NamedTuple):
    account: FolderAccount  # It travels with the participants, which share its lives.
    participants: list[Participant]
    damaged_files: set[str]


def _doubt_heartbeats_of_a_copy(account: FolderAccount) -> None:
    """Away from its host, a recent heartbeat passes for life, unless it stopped before the copy was made."""
    presumed = [
        life for life in (*account.runs, *account.processes) if life.presumed and life.state is State.RUNNING
    ]
    if presumed:
        # No tool can carry this time over to a copy. The recorder writes this file once, at its start.
        made = (account.folder.path / "metrics_stream").stat().st_ctime_ns
        if made > max(life.last_alive or 0 for life in presumed) + SECOND:
            for life in presumed:
                life.state = State.DIED


def _doubt_only_damaged_lives(account: FolderAccount) -> None:
    """The account doubts every death once any file is damaged, but a life's end can be only in its own."""
    if "metadata" in account.unreadable or account.folder.repaired:
        return
    for life in (*account.runs, *account.processes):
        is_sound = not any(name.startswith(f"{life.pid}_lifecycle_") for name in account.unreadable)
        if life.state is State.UNKNOWN and life.identity and is_sound:
            life.state = State.DIED


def _by_pid(tails: list[Tail]) -> dict[int, list[Tail]]:
    grouped = defaultdict(list)
    for tail in tails:
        grouped[tail.file.pid].append(tail)
    return grouped


def _has_a_long_kernel(participant: Participant) -> bool:
    own = (queue for queue in participant.busy_queues if not queue.is_in_collective)
    return any(participant.age_of(queue) >= participant.stall for queue in own)


def read_hosts(accounts: list[FolderAccount], stall: int, on_all_cores: bool) -> Iterator[Host | None]:
    """None for one that is too damaged to judge."""
    read = functools.partial(_read_unless_damaged, stall=stall)
    workers = workers_for(len(accounts) // _FEWEST_HOSTS_PER_WORKER) if on_all_cores else 1
    return in_processes(read, workers, accounts) if workers > 1 else map(read, accounts)


def _read_unless_damaged(account: FolderAccount, stall: int) -> Host | None:
    try:
        participants, damaged = _read_host(account, stall)
    except (DamagedTraceError, OSError):
        return None
    is_lost = not participants and (account.processes or account.unreadable)
    return None if is_lost else Host(account, participants, damaged)


def _read_host(account: FolderAccount, stall: int) -> tuple[list[Participant], set[str]]:
    _doubt_only_damaged_lives(account)
    if (account.folder.path / "metrics_stream").exists():
        _doubt_heartbeats_of_a_copy(account)
    reader = Tails(account.folder, (*DECODED_STREAMS, *GPU_STREAMS, "torch_ops"))
    latest = max((life.last_alive or 0 for life in (*account.runs, *account.processes)), default=0)
    participants = [
        Participant(
            life,
            reader,
            now=latest if life.state is State.RUNNING else life.last_alive or latest,
            stall=stall,
            losses=[loss for loss in account.losses if loss.pid in (None, life.pid)],
            is_from_the_start=account.complete_after is None,
        )
        for life in account.processes
        if life.state is not State.UNKNOWN
    ]
    # Of two with one pid, the later wrote the last events.
    by_pid = {each.life.pid: each for each in participants}
    for file in reader.files:
        if file.pid in by_pid:
            by_pid[file.pid].files.append(file)
    newest = [file for each in participants for file in each.newest_files(*DECODED_STREAMS)]
    tails = _by_pid(reader.last(newest, EVENTS_AT_FIRST_SIGHT))
    for pid, participant in by_pid.items():
        participant.take(tails[pid])
        # Newer HIP outlives a fault, which the samples of other GPUs then leave behind.
        if not participant.gpu.faults and any(
            text.startswith(f"process {pid} had ") for text in account.notices
        ):
            participant.gpu.faults = progress_from(
                reader.last(participant.newest_files("queues"), _EVENTS_SINCE_A_FAULT)
            ).faults

    records = [
        file for each in participants if _has_a_long_kernel(each) for file in each.newest_files(*GPU_STREAMS)
    ]
    for pid, own in _by_pid(reader.last(records, 2 * EVENTS_AT_FIRST_SIGHT)).items():
        by_pid[pid].longest_runs = longest_runs(own)
    return participants, reader.damaged
