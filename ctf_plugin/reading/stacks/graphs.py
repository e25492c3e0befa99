"""The launches that a graph captured, and which of them a kernel of its replay comes from."""

from collections.abc import Iterator, Sequence

from ctf_plugin.reading.stacks.definitions import CapturedLaunch, Definitions


class CapturedGraph:
    def __init__(self, definitions: Definitions, pid: int, last_id: int) -> None:
        launches = list(_backwards(definitions, pid, last_id))[::-1]
        self._is_one_chain = not any(launch.is_elsewhere for launch in launches)
        self._names = [launch.kernel_name for launch in launches]
        self._stack_ids = [launch.stack_id for launch in launches]
        self._by_name: dict[str, int] = {}  # 0 where several stacks launched it.
        for name, stack_id in zip(self._names, self._stack_ids, strict=True):
            if self._by_name.setdefault(name, stack_id) != stack_id:
                self._by_name[name] = 0
        if "" in self._by_name:  # That launch could be of any kernel.
            self._by_name.clear()

    def stacks_of(self, names: Sequence[str], position: int | None) -> tuple[list[int], int | None]:
        """The stacks of successive kernels of one replay, with 0 for unknown, and the position after them.

        A position counts only while every name has been as captured. Else the name alone must tell.
        """
        if position is not None and self._is_one_chain:
            end = position + len(names)
            captured = self._names[position:end]
            if captured == names or (
                len(captured) == len(names)
                and all(own in ("", seen) for own, seen in zip(captured, names, strict=True))
            ):
                return self._stack_ids[position:end], end
        return [self._by_name.get(name, 0) for name in names], None


def _backwards(definitions: Definitions, pid: int, node_id: int) -> Iterator[CapturedLaunch]:
    while launch := definitions.launches.get((pid, node_id)):
        yield launch
        node_id = launch.previous_id if launch.previous_id < node_id else 0  # Damage must make no loop.
