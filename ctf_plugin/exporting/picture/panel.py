"""Rows over one time axis, with their title and legend."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from ctf_plugin.exporting.picture.row import COLUMNS, Floats, Row


@dataclass(frozen=True)
class LaunchArrow:
    source: Row
    source_column: float
    target: Row
    target_column: float


@dataclass(frozen=True)
class Key:
    """A line of the legend."""

    colour: str
    name: str
    figures: str = ""
    striped: bool = False


@dataclass
class Panel:
    title: str
    begin: int
    end: int
    facts: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    in_cycles: bool = False  # Or else in nanoseconds.
    sections: dict[str, list[Row]] = field(default_factory=dict)  # By heading.
    arrows: list[LaunchArrow] = field(default_factory=list)
    legend: list[Key] = field(default_factory=list)

    def columns(self, times: ArrayLike) -> Floats:
        scale = COLUMNS / max(self.end - self.begin, 1)
        return np.asarray(np.clip((np.asarray(times) - self.begin) * scale, 0, COLUMNS))
