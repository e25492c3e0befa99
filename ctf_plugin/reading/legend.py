"""What the numbers in the tables of one reading stand for."""

from collections.abc import Callable, Sequence
from typing import Any

from ctf_plugin.reading.folders import DOMAINS, Folder
from ctf_plugin.reading.library import NativeBatch, decode
from ctf_plugin.reading.spans import Process
from ctf_plugin.reading.tables import Activity, Effect, Table, Timing

KnownProcesses = dict[tuple[Folder, int, int], Process]  # By folder, pid and rank.

_MOST_RANGES = 64  # A program that forgets its pops nests without end.


class Legend:
    """It only grows as the reading goes on, so it serves every earlier batch too."""

    def __init__(self, folders: Sequence[Folder], known: KnownProcesses) -> None:
        self.names: list[str] = []
        self.processes: list[Process] = []
        self._named: list[Process] = []
        self._folders = folders
        self._known = known
        self._paths: list[int] = []  # The parent and the name of each path in turn.

    def range_names(self, path: int) -> list[int]:
        """The numbers of the names in a list of ranges, outermost first."""
        names: list[int] = []
        while path and len(names) < _MOST_RANGES:
            path, name = self._paths[2 * path - 2 : 2 * path]
            names.append(name)
        return names[::-1]

    def ranges(self, path: int) -> tuple[str, ...]:
        return tuple(self.names[name] for name in self.range_names(path))

    def all_range_names(self) -> set[int]:
        return set(self._paths[1::2])

    def processes_as_started(self) -> list[Process]:
        return list(dict.fromkeys([*self._named, *self.processes]))

    def dictionaries(self) -> dict[str, Sequence[Any]]:
        """The values that the numbers of each type of coded column index."""
        return self._lists() | {"path": [self.ranges(path) for path in range(len(self._paths) // 2 + 1)]}

    def meaning(self, dictionary: str) -> Callable[[int], Any]:
        """Looks one number up, without making the whole dictionary."""
        return self.ranges if dictionary == "path" else self._lists()[dictionary].__getitem__

    def _lists(self) -> dict[str, Sequence[Any]]:
        return {
            "text": self.names,
            "process": self.processes,
            "domain": DOMAINS,
            "timing": [timing.name.lower() for timing in Timing],
            "activity": [activity.name.lower() for activity in Activity],
            "effect": [effect.name.lower() for effect in Effect],
        }

    def learn(self, native: NativeBatch, new_processes: Table) -> None:
        self.names += map(decode, native.names[len(self.names) : native.name_count])
        self._paths += native.paths[len(self._paths) : 2 * native.path_count]
        for number, name, place, pid, rank in new_processes.rows("process", "name", "folder", "pid", "rank"):
            if number == len(self.processes):
                folder = self._folders[place]
                process = Process(folder.name, folder.hostname, pid, rank)
                self.processes.append(self._known.setdefault((folder, pid, rank), process))
            else:
                self.processes[number].name = self.names[name]
                self._named.append(self.processes[number])
