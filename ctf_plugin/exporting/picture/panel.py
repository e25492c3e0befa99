"""Rows over one time axis. Spans are reduced to pixels as they come, so any number of them fits."""

from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np
from matplotlib.colors import to_rgb
from numpy.typing import NDArray

COLUMNS = 1300
_NARROWEST_BOX = 4  # Pixels. What is narrower only adds to its columns' shares, unless the row is sparse.
_MAX_BOXES = 2000
_BACKGROUND = 0.965
_ACTIVE = (0.85, 0.87, 0.9)

Pixels = NDArray[np.float64]


@dataclass(slots=True)
class Box:
    left: int
    right: int
    lane: int
    colour: str
    label: str
    exact_width: float


@dataclass(eq=False)
class Row:
    name: str
    note: str = ""  # Shown at the right.
    lane_height: int = 26
    sparse: bool = False  # Every span gets a box, however short it is.
    boxed: bool = True  # If not, even the widest span is only a share of its columns.
    capacity: int = 1  # How many spans at once fill the height.
    lanes: int = 1
    boxes: list[Box] = field(default_factory=list)
    # For each lane and colour, how much of each column is covered.
    _cover: dict[tuple[int, str], list[float]] = field(
        default_factory=lambda: defaultdict(lambda: [0.0] * (COLUMNS + 1))
    )

    @property
    def height(self) -> int:
        return self.lanes * self.lane_height

    @property
    def crowded(self) -> bool:
        return self.boxed and bool(self._cover)

    def add(self, left: float, right: float, colour: str, label: str = "", lane: int = 0) -> None:
        self.lanes = max(self.lanes, lane + 1)
        if self.boxed and (self.sparse or right - left >= _NARROWEST_BOX) and len(self.boxes) < _MAX_BOXES:
            first = min(round(left), COLUMNS - 2)
            self.boxes.append(Box(first, max(round(right), first + 2), lane, colour, label, right - left))
            return
        cover = self._cover[lane, colour]
        for column in range(int(left), int(right)):
            cover[column] += column + 1 - left
            left = column + 1
        cover[int(right)] += right - left + 1e-9  # Even an instant is activity.

    def paint(self) -> Pixels:
        pixels = np.full((self.height, COLUMNS, 3), _BACKGROUND)
        lanes = np.split(pixels, self.lanes)
        for lane, strip in enumerate(lanes):
            self._paint_shares(strip, {colour: c for (i, colour), c in self._cover.items() if i == lane})
        # Narrow boxes go last, so that no neighbour hides them. Where they share a pixel, the longest shows.
        for box in sorted(self.boxes, key=lambda box: (box.left - box.right, box.exact_width)):
            area = lanes[box.lane][:, box.left : box.right]
            area[:] = to_rgb(box.colour)
            if area.shape[1] >= _NARROWEST_BOX and box.label:
                area[:, 0] *= 0.75
        pixels[self.lane_height :: self.lane_height] = 1
        return pixels

    def _paint_shares(self, strip: Pixels, cover: dict[str, list[float]]) -> None:
        """Each column is a stacked bar: as high as the row was busy, on grey wherever anything ran."""
        if not cover:
            return
        names = sorted(cover, key=lambda name: -sum(cover[name]))
        colours = np.array([to_rgb(name) for name in names])
        shares = np.array([cover[name][:COLUMNS] for name in names]) / self.capacity
        if self.boxed:
            strip[:, shares.any(axis=0)] = _ACTIVE
        tops = (shares / np.maximum(shares.sum(axis=0), 1)).cumsum(axis=0)
        for line, pixels in enumerate(strip[::-1]):
            below = tops > line / len(strip)
            filled = below.any(axis=0)
            pixels[filled] = colours[below.argmax(axis=0)[filled]]


@dataclass(frozen=True)
class Arrow:
    source: Row
    source_column: float
    target: Row
    target_column: float
    target_lane: int


@dataclass(frozen=True)
class Key:
    """A line of the legend."""

    colour: str
    name: str
    figures: str = ""


@dataclass
class Panel:
    title: str
    begin: int
    end: int
    facts: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    in_cycles: bool = False  # Or else in nanoseconds.
    sections: dict[str, list[Row]] = field(default_factory=dict)  # By heading.
    arrows: list[Arrow] = field(default_factory=list)
    legend: list[Key] = field(default_factory=list)

    def column(self, time: int) -> float:
        return min(max((time - self.begin) * COLUMNS / max(self.end - self.begin, 1), 0), COLUMNS)
