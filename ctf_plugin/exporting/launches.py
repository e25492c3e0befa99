"""Tells a call which GPU work it launched, though that work comes later in the trace."""

import itertools
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field

from ctf_plugin.exporting.tracks import Arrow
from ctf_plugin.reading import Call, Operation, Process, Span

# How many kernels and copies may end between a launch and its own work. It bounds the memory.
REACH = 50_000


@dataclass(slots=True)
class Launch:
    name: str  # Of its first kernel or copy.
    arrows: list[Arrow] = field(default_factory=list)  # One for each.
    arrived: int = 0
    claimed: bool = False


class Launches:
    def __init__(self, operations: Iterator[Span]) -> None:
        """`operations` is a second reading of the kernels and copies, which is kept ahead of the first."""
        self._operations = operations
        self._launches: dict[tuple[Process, int], Launch] = {}
        self._keys: deque[tuple[Process, int]] = deque()  # One for each operation, oldest first.
        self._arrow_ids = itertools.count(1)
        self._read_ahead(REACH)

    def made_by(self, call: Call) -> Launch | None:
        launch = self._launches.get((call.process, call.correlation_id))
        if launch is None or launch.claimed:
            return None
        launch.claimed = True
        return launch

    def arrow_to(self, operation: Operation) -> Arrow | None:
        """Call it for every kernel and copy, in order."""
        self._read_ahead(1)
        launch = self._launches.get((operation.process, operation.correlation_id))
        if launch is None or launch.arrived == len(launch.arrows):
            return None
        launch.arrived += 1
        return launch.arrows[launch.arrived - 1]

    def _read_ahead(self, count: int) -> None:
        for operation in itertools.islice(self._operations, count):
            assert isinstance(operation, Operation)
            if not operation.correlation_id:
                continue
            key = operation.process, operation.correlation_id
            self._launches.setdefault(key, Launch(operation.name)).arrows.append(Arrow(next(self._arrow_ids)))
            self._keys.append(key)
            if len(self._keys) > 2 * REACH:
                self._launches.pop(self._keys.popleft(), None)
