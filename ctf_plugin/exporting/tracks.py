"""What the Chrome and Perfetto writers are given: slices and samples, on tracks, in groups.

Times are nanoseconds from the export's origin.
"""

from dataclasses import dataclass
from typing import Any


@dataclass(slots=True, eq=False)
class Group:
    """A heading that the viewer can fold."""

    name: str
    pid: int | None = None  # If it is one process.


@dataclass(slots=True, eq=False)
class Track:
    """One lane of a row. Its slices are apart or nested, and never cross."""

    group: Group
    name: str  # The lanes of a row share it.
    order: int  # Lower is higher up.
    lane: int = 0
    thread_id: int | None = None  # If it is a thread's own row.


@dataclass(slots=True)
class Slice:
    track: Track
    name: str
    category: str
    begin: int
    end: int
    details: dict[str, Any]


@dataclass(slots=True)
class Sample:
    """A counter's value, which holds until its next."""

    track: Track
    time: int
    value: int | float


Item = Slice | Sample
