"""Reads the account of each folder, and adds them up."""

import contextlib
import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from ctf_plugin.format.schema import streams_of
from ctf_plugin.reading.account.liveness import judge, was_alive_lately
from ctf_plugin.reading.account.lives import LIFECYCLE_EVENTS, Life, Lifecycle, State
from ctf_plugin.reading.account.losses import Loss, loss_from
from ctf_plugin.reading.folders import Folder, domain_of
from ctf_plugin.reading.packets import layout_of, packet_problem, read_packets
from ctf_plugin.reading.pinning import declaring_only, scratch_trace
from ctf_plugin.reading.source import DamagedTraceError, open_source
from ctf_plugin.reading.spans import Event

OWN_STREAMS = ("lifecycle", "losses")


@dataclass(frozen=True)
class Shortfall:
    """A type of stream that holds fewer events than the launcher saw written."""

    stream: str
    written: int
    held: int


@dataclass(eq=False)
class FolderAccount:
    """One run on one host. It has a launcher for each rank that was started by itself."""

    folder: Folder
    runs: list[Life] = field(default_factory=list)  # The launchers.
    processes: list[Life] = field(default_factory=list)  # Empty for older and converted traces.
    notices: list[str] = field(default_factory=list)  # The launchers' warnings, each once.
    warns_of_missing_events: bool = False  # As when a domain never attached.
    losses: list[Loss] = field(default_factory=list)
    written: Counter[str] = field(default_factory=Counter)  # Events by stream, from launchers that ended.
    missing_files: list[str] = field(default_factory=list)  # Declared, and now absent or empty.
    unaccounted: list[Life] = field(default_factory=list)  # Those of `processes` with no lifecycle file.
    unreadable: list[str] = field(default_factory=list)  # Files that this account needed.
    shortfalls: list[Shortfall] = field(default_factory=list)  # Known only after `compare`.
    aged_until: int | None = None  # A ring has let events go up to this time. That is no loss.

    @property
    def is_cut(self) -> bool:
        return "cut_since" in self.folder.env

    @property
    def cut_since(self) -> int | None:
        return _time_in(self.folder, "cut_since")

    @property
    def complete_after(self) -> int | None:
        """Before it, a ring or a cut has only some events, such as the begin of a call that is still open."""
        return max((time for time in (self.aged_until, self.cut_since) if time is not None), default=None)

    @property
    def complete_until(self) -> int | None:
        return _time_in(self.folder, "cut_until")

    @property
    def has_lifecycle(self) -> bool:
        return bool(self.folder.env.get("lifecycle") or self.runs or self.processes)

    @property
    def lacks_lifecycle_files(self) -> bool:
        """Whether nothing is left to say that a run began."""
        if self.folder.rewritten or self.is_cut or self.unreadable or not self.has_lifecycle:
            return False
        return not self.runs and (not self.processes or bool(self.folder.env.get("launcher")))

    @property
    def lacks_files(self) -> bool:
        """Whether something that was written has since been deleted, cut or replaced."""
        return bool(self.missing_files or self.unaccounted or self.shortfalls or self.lacks_lifecycle_files)

    @property
    def state(self) -> State:
        """RUNNING if anything runs, else DIED if anything died, and ENDED only if everything did."""
        states = {life.state for life in (*self.runs, *self.processes)}
        if any((run.status or 0) < 0 for run in self.runs):
            states.add(State.DIED)
        order = State.RUNNING, State.DIED, State.UNKNOWN, State.ENDED
        return next((state for state in order if state in states), State.UNKNOWN)

    @property
    def is_growing(self) -> bool:
        return self.state is State.RUNNING and not self.is_cut

    @property
    def is_whole(self) -> bool:
        """Whether it is known that nothing is missing, as far as these streams can tell."""
        # A conversion has no run to end.
        is_recording = self.has_lifecycle or self.folder.env.get("source") == "record"
        is_over = self.state is State.ENDED or not is_recording
        was_altered = self.lacks_files or self.unreadable or self.folder.repaired or self.folder.rewritten
        return is_over and not (self.losses or self.warns_of_missing_events or was_altered)

    def may_hold_elsewhere(self, loss: Loss) -> bool:
        """Whether what one domain lost may be GPU work that another has."""
        is_of_work = loss.stream in streams_of("kernel") if loss.stream else loss.reason == "never_completed"
        kinds = {domain_of(file.name) for file in self.folder.files()} if is_of_work else set()
        others = set(streams_of("kernel")) - {loss.stream or "hip_activity"}
        return bool(kinds & others)

    def compare(self, held: Mapping[str, int]) -> None:
        """Take the events that a reader counted in each type of stream, in all its files."""
        if self.folder.rewritten:
            return
        removed: Counter[str | None] = Counter()
        for loss in self.losses:
            removed[loss.stream] += loss.events if loss.reason == "file_removed" else 0
        self.shortfalls = [
            Shortfall(stream, self.written[stream], count)
            for stream, count in sorted(held.items())
            if count + removed[stream] < self.written[stream]
        ]


@dataclass(frozen=True)
class Account:
    folders: list[FolderAccount]

    @property
    def is_whole(self) -> bool:
        return all(folder.is_whole for folder in self.folders)

    @property
    def losses(self) -> list[Loss]:
        return [loss for folder in self.folders for loss in folder.losses]

    def lost_events(self) -> dict[str, int]:
        """By reason."""
        lost: Counter[str] = Counter()
        for loss in self.losses:
            lost[loss.reason] += loss.events
        return dict(lost)

    def lost_items(self) -> dict[str, tuple[int, bool]]:
        """By unit, such as "kernels": how many, and whether that is only a lower bound."""
        lost: dict[str, tuple[int, bool]] = {}
        for loss in self.losses:
            items, at_least = lost.get(loss.unit, (0, False))
            lost[loss.unit] = items + loss.items, at_least or loss.at_least
        return lost

    def lives_of(self, folder_name: str, pid: int) -> list[Life]:
        """The processes that had this pid in this folder: one as a rule, and none in an older trace."""
        folders = (each for each in self.folders if each.folder.name == folder_name)
        return [life for each in folders for life in each.processes if life.pid == pid]


def _time_in(folder: Folder, key: str) -> int | None:
    text = str(folder.env.get(key, ""))
    return int(text) if text.isdecimal() else None


def read_account(folders: Iterable[Folder]) -> Account:
    return Account([_read_folder(folder) for folder in folders])


def _read_folder(folder: Folder) -> FolderAccount:
    account = _read_files(folder)
    unended = [life for life in _lives(account) if life.state is State.UNKNOWN and life.identity]
    if folder.rewritten:
        return account  # Its ends may have been cut off, and its heartbeats have stopped.
    if account.is_cut:
        gone_pids = str(folder.env.get("cut_gone_pids")).split()
        for life in () if folder.repaired else unended:
            life.state = State.DIED if str(life.pid) in gone_pids else State.RUNNING
        return account
    for life in unended:
        judge(life)
    gone = {(life.pid, life.identity): life for life in unended if life.state is State.DIED}
    if any(map(was_alive_lately, gone.values())):
        # It may have ended well between our reading and our asking.
        account = _read_files(folder)
        unended = [life for life in _lives(account) if life.state is State.UNKNOWN and life.identity]
        for life in unended:
            judge(life)
            if (life.pid, life.identity) not in gone:
                life.state = State.RUNNING
    if folder.repaired or account.unreadable:
        for life in unended:
            if life.state is State.DIED:
                life.state = State.UNKNOWN  # Its end may have been in what was damaged.
    return account


def _lives(account: FolderAccount) -> list[Life]:
    return [*account.runs, *account.processes]


def _read_files(folder: Folder) -> FolderAccount:
    account = FolderAccount(folder)
    files = folder.files()
    own = [file for file in files if domain_of(file.name) in OWN_STREAMS]
    if not (own or folder.env.get("lifecycle")):
        return account
    names = [file for file in files if domain_of(file.name) == "strings_association"]
    events = list(_events(account, [*names, *own]))
    account.losses = [loss_from(event) for event in events if event.name == "events_lost"]
    lifecycle = Lifecycle(event for event in events if event.name in LIFECYCLE_EVENTS)
    account.runs, account.processes = lifecycle.runs, lifecycle.processes
    account.notices, account.written = list(dict.fromkeys(lifecycle.notices)), lifecycle.written
    account.warns_of_missing_events = lifecycle.warns_of_missing_events
    account.aged_until = lifecycle.aged_until
    if events:
        _take_heartbeats(lifecycle, own, clock_offset=events[0].time - events[0].cycles)
    if account.has_lifecycle:
        _take_names(account, lifecycle, [event for event in events if event.name == "process_name"])
    if not folder.rewritten:
        _find_missing(account, lifecycle)
    return account


def _events(account: FolderAccount, files: list[Path]) -> Iterator[Event]:
    """As far as each file can be read."""
    layout = layout_of(account.folder.path)
    damaged = [file for file in files if packet_problem(file, layout)]
    account.unreadable += (file.name for file in damaged)
    try:
        metadata = (account.folder.path / "metadata").read_bytes()
        sound = [file for file in files if file not in damaged]
        firsts = (packet for file in sound for packet in itertools.islice(read_packets(file, layout), 1))
        metadata = declaring_only(metadata, {packet.stream_id for packet in firsts})
        with scratch_trace(metadata, sound) as scratch, open_source([scratch]) as source:
            yield from source.events([*LIFECYCLE_EVENTS, "events_lost", "process_name"])
            account.unreadable += (file.name for file, seen in source.statuses() if seen.error)
    except (DamagedTraceError, FileNotFoundError):
        account.unreadable.append("metadata")


def _take_heartbeats(lifecycle: Lifecycle, files: list[Path], clock_offset: int) -> None:
    layout = layout_of(files[0].parent) if files else None
    for file in files:
        packets = list(read_packets(file, layout)) if domain_of(file.name) == "lifecycle" else []
        if not packets:
            continue
        # Pages that the file has not yet used are packets too, with an earlier time.
        heartbeat = clock_offset + max(packet.end for packet in packets)
        begun = [life for life in lifecycle.by_pid[packets[0].pid] if (life.begin or 0) <= heartbeat]
        if begun and begun[-1].state is not State.ENDED:
            begun[-1].seen_at(heartbeat)


def _take_names(account: FolderAccount, lifecycle: Lifecycle, names: list[Event]) -> None:
    for event in names:
        lives = lifecycle.by_pid[event.pid]
        if not lives:
            lives.append(Life(event.pid, event.rank))
            account.processes.append(lives[0])
        life = next((life for life in reversed(lives) if (life.begin or 0) <= event.time), lives[0])
        life.name, life.rank = event.fields["name"], event.rank


def _find_missing(account: FolderAccount, lifecycle: Lifecycle) -> None:
    # Listed anew, since a running process may have made files while we read.
    present = set()
    for file in account.folder.files():
        with contextlib.suppress(FileNotFoundError):
            if file.stat().st_size:
                present.add(file.name)
    account.missing_files = sorted(lifecycle.declared_files - present)
    if account.is_cut or account.folder.env.get("ring"):
        return  # There a process may be named whose own files are rightly gone.
    pids = {name.partition("_")[0] for name in present if domain_of(name) == "lifecycle"}
    account.unaccounted = [
        life for life in account.processes if life.begin is None and str(life.pid) not in pids
    ]
