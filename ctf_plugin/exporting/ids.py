"""Process and thread numbers for a viewer, which takes equal numbers for the same thing."""

import itertools

_PID_MAX = 2**22  # Linux has no pid or thread id from here on.


class Ids:
    def __init__(self) -> None:
        self._taken: set[int] = set()
        self._spare = itertools.count(_PID_MAX)

    def take(self, wanted: int | None) -> int:
        """`wanted` if it is free. Perfetto keeps 0 for the kernel's idle task."""
        if not wanted or wanted >= _PID_MAX or wanted in self._taken:
            return next(self._spare)
        self._taken.add(wanted)
        return wanted
