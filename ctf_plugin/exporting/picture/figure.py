"""Draws panels one below another. All positions are pixels from the top left."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.patches import FancyArrowPatch, Rectangle
from matplotlib.ticker import MaxNLocator

from ctf_plugin.exporting.picture.panel import COLUMNS, Panel, Row
from ctf_plugin.exporting.picture.text import fitted, time_unit

_DPI = 100
_MARGIN = 24
_LEFT = 200
_WIDTH = _LEFT + COLUMNS + 130
_CHARACTER = 8  # The width of one, in the monospaced font.
_INK, _FAINT, _WARNING = "#1f2430", "#6b7280", "#b3261e"
_ARROW: dict[str, Any] = {
    "arrowstyle": "-|>",
    "mutation_scale": 7,
    "shrinkA": 0,
    "shrinkB": 0,
    "lw": 0.7,
    "color": _INK,
    "alpha": 0.45,
}
_CROWDED = (
    "Where spans are too short to draw, a grey column means activity, and its colours the shares of its time."
)


def draw(panels: Sequence[Panel], path: Path) -> None:
    # The user's matplotlibrc could turn names into TeX, or change the sizes.
    with matplotlib.style.context(["default", {"text.parse_math": False}]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        page = _Page()
        for panel in panels:
            page.add(panel)
        page.save(path, "\n".join(fitted(panel.title, 200) for panel in panels))


class _Page:
    def __init__(self) -> None:
        self._figure = Figure(dpi=_DPI)
        self._axes = self._figure.add_axes((0, 0, 1, 1))
        self._axes.set_axis_off()
        self._y = 0

    def add(self, panel: Panel) -> None:
        self._title(panel)
        tops = {}
        for heading, rows in panel.sections.items():
            self._text(_MARGIN, self._y + 14, fitted(heading, 170), weight="bold")
            self._y += 26
            for row in rows:
                tops[row] = self._y
                self._row(row)
        self._time_axis(panel, min(tops.values(), default=self._y))
        for arrow in panel.arrows:
            tail = _LEFT + arrow.source_column, tops[arrow.source] + arrow.source.lane_height
            head = (
                _LEFT + arrow.target_column,
                tops[arrow.target] + arrow.target_lane * arrow.target.lane_height,
            )
            self._axes.add_patch(FancyArrowPatch(tail, head, **_ARROW))
        self._legend(panel)
        if any(row.crowded for row in tops):
            self._text(_LEFT, self._y, _CROWDED, color=_FAINT)
            self._y += 22

    def save(self, path: Path, title: str) -> None:
        self._figure.set_size_inches(_WIDTH / _DPI, (self._y + 0.01) / _DPI)
        self._axes.set(xlim=(0, _WIDTH), ylim=(self._y, 0), aspect="auto")
        self._figure.savefig(path, format="png", metadata={"Title": title})

    def _title(self, panel: Panel) -> None:
        self._text(_MARGIN, self._y + 30, fitted(panel.title, 110), size=14, weight="bold")
        self._text(_MARGIN, self._y + 56, fitted("  ·  ".join(panel.facts), 190), color=_FAINT)
        self._y += 68
        for warning in panel.warnings:
            self._text(_MARGIN, self._y + 8, fitted(warning, 190), color=_WARNING)
            self._y += 20

    def _row(self, row: Row) -> None:
        top, middle = self._y, self._y + row.height / 2
        extent = (_LEFT, _LEFT + COLUMNS, top + row.height, top)
        self._axes.imshow((row.paint() * 255).astype(np.uint8), extent=extent, interpolation="none")
        size = 9 if row.height >= 14 else 7
        self._text(_LEFT - 8, middle, row.name, ha="right", size=size)
        self._text(_LEFT + COLUMNS + 8, middle, row.note, color=_FAINT, size=size)
        for box in row.boxes:
            room = int((box.right - box.left - 8) / _CHARACTER)
            if box.label and room >= min(len(box.label), 5):
                dark = np.dot(to_rgb(box.colour), (0.3, 0.59, 0.11)) < 0.58
                y = top + (box.lane + 0.5) * row.lane_height + 1
                label = fitted(box.label, room)
                self._text(
                    _LEFT + box.left + 5, y, label, family="monospace", color="white" if dark else _INK
                )
        self._y += row.height + (4 if row.height >= 14 else 1)

    def _time_axis(self, panel: Panel, top: int) -> None:
        unit, size = ("cycles", 1) if panel.in_cycles else time_unit(panel.end - panel.begin)
        self._axes.plot((_LEFT, _LEFT + COLUMNS), (self._y, self._y), color=_FAINT, lw=0.8)
        locator = MaxNLocator(10, steps=(1, 2, 5, 10), integer=True)
        for time in locator.tick_values(panel.begin, max(panel.end, panel.begin + 1)):
            if panel.begin <= time <= panel.end:
                x = _LEFT + panel.column(round(time))
                self._axes.plot((x, x), (top, self._y + 5), color=_INK, alpha=0.15, lw=0.7)
                self._text(x, self._y + 17, f"{time / size + 0:,.12g} {unit}", ha="center", color=_FAINT)
        self._y += 44

    def _legend(self, panel: Panel) -> None:
        lines = (len(panel.legend) + 1) // 2
        for index, key in enumerate(panel.legend):
            x = _LEFT + index // lines * (COLUMNS // 2 + 20)
            y = self._y + index % lines * 20
            self._axes.add_patch(Rectangle((x, y - 1), 14, 14, color=key.colour, lw=0))
            self._text(x + 22, y + 7, fitted(key.name, 74 - len(key.figures)), family="monospace")
            self._text(
                x + COLUMNS // 2 - 20, y + 7, key.figures, family="monospace", ha="right", color=_FAINT
            )
        self._y += lines * 20 + 14

    def _text(self, x: float, y: float, text: str, **style: Any) -> None:
        self._axes.text(x, y, text, **{"size": 9, "color": _INK, "va": "center", **style})
