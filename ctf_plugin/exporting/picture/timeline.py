"""The panels of threads and queues."""

import datetime
import re
from collections import defaultdict

from ctf_plugin.exporting.lanes import Lanes
from ctf_plugin.exporting.names import DOMAIN_NAMES, process_names
from ctf_plugin.exporting.picture.panel import Arrow, Panel, Row
from ctf_plugin.exporting.picture.survey import ANY_THREAD, Place, Survey, drawn_spans, place_of
from ctf_plugin.exporting.picture.text import counted, duration
from ctf_plugin.reading import Call, Copy, Kernel, Operation, Process, Range, Span, Trace

_MAX_ROWS = 48
_MAX_LANES = 4
_MAX_ARROWS = 40
_SPARSE_ROW = 300  # Spans.


def timeline_panels(trace: Trace, *, by_domain: bool) -> list[Panel]:
    """The whole trace or window. Where start-up and exit take most of it, also the GPU's part, enlarged."""
    survey = Survey(trace)
    if not survey.places:
        return []
    panels = [_titled_panel(trace, survey)]
    working = survey.gpu_end - survey.gpu_begin
    if trace.since is None and trace.until is None and 0 < working < (survey.end - survey.begin) / 2:
        begin, end = survey.gpu_begin - trace.start, survey.gpu_end - trace.start
        panels.append(Panel("While the GPU has work", begin, end, [duration(working)]))
    panels[-1].legend = survey.palette.legend()
    if left_out := max(len(survey.places) - _MAX_ROWS, 0):
        panels[0].warnings.append(
            f"{counted(left_out, 'quieter row')} not shown: try --rank, --from or --to."
        )

    names = process_names(trace.processes())
    painters = [
        _Painter(panel, _add_rows(panel, survey, names, by_domain), survey, trace.start) for panel in panels
    ]
    painters[-1].with_arrows = survey.types[Kernel] + survey.types[Copy] <= _MAX_ARROWS
    for span in drawn_spans(trace):
        place = place_of(span)
        for painter in painters:
            painter.add(span, place)
    for painter in painters:
        painter.finish()
    return panels


class _Painter:
    def __init__(self, panel: Panel, rows: dict[Place, Row], survey: Survey, origin: int) -> None:
        self.with_arrows = False
        self._panel = panel
        self._rows = rows
        self._survey = survey
        self._origin = origin
        self._lanes: dict[Row, Lanes] = defaultdict(Lanes)
        self._counts = dict.fromkeys(rows.values(), 0)

    def add(self, span: Span, place: Place) -> None:
        panel, row = self._panel, self._rows.get(place)
        begin, end = span.begin - self._origin, max(span.begin, span.end) - self._origin
        if row is None or end < panel.begin or begin > panel.end:
            return
        self._counts[row] += 1
        left, right = panel.column(begin), panel.column(end)
        if depths := self._survey.range_depths.get(place):
            lane = sum(depth < len(span.ranges) for depth in depths)
        else:
            lane = self._lanes[row].place(round(left), round(right) - 1)  # A pixel's overlap needs no lane.
        lane = min(lane, _MAX_LANES - 1)
        row.add(left, right, *self._survey.palette.colour_and_label(span), lane)
        if self.with_arrows and isinstance(span, (Kernel, Copy)):
            self._add_arrow(span, row, left, lane)

    def finish(self) -> None:
        for row, count in self._counts.items():
            row.note = counted(count, "span")

    def _add_arrow(self, work: Operation, row: Row, column: float, lane: int) -> None:
        hip, hsa = (
            self._rows.get(Place(work.process, False, work.thread_id, api)) for api in ("hip_api", "hsa_api")
        )
        if work.launch_time is not None and (source := hip or hsa):
            launched = work.launch_time - self._origin
            if launched >= self._panel.begin:
                self._panel.arrows.append(Arrow(source, self._panel.column(launched), row, column, lane))


def _titled_panel(trace: Trace, survey: Survey) -> Panel:
    processes = list(dict.fromkeys(place.process for place in survey.places))
    title = ", ".join(dict.fromkeys(process.name for process in processes if process.name)) or "Timeline"
    if hosts := ", ".join(dict.fromkeys(process.hostname for process in processes if process.hostname)):
        title += f" on {hosts}"
    panel = Panel(title, survey.begin - trace.start, survey.end - trace.start)
    panel.facts = [duration(panel.end - panel.begin)] + [
        counted(survey.types[kind], *words)
        for kind, *words in ((Kernel, "kernel"), (Copy, "copy", "copies"), (Call, "call"), (Range, "range"))
        if survey.types[kind]
    ]
    if all(folder.env.get("source") == "record" for folder in trace.timeline_folders):
        started = datetime.datetime.fromtimestamp(trace.start // 10**9, datetime.UTC)
        panel.facts.append(f"recorded {started:%Y-%m-%d %H:%M:%S} UTC")
    return panel


def _add_rows(panel: Panel, survey: Survey, names: dict[Process, str], by_domain: bool) -> dict[Place, Row]:
    shown = sorted(survey.places, key=lambda place: (not place.on_gpu, -survey.places[place]))[:_MAX_ROWS]
    rows = {}
    for place in sorted(shown, key=lambda place: _order(place, by_domain)):
        if place.on_gpu:
            name = place.name
        elif place.thread_id == ANY_THREAD:
            name = "rocTX ranges"
        else:
            name = f"Thread {place.thread_id} {DOMAIN_NAMES[place.name]}"
        heading = names[place.process]
        if by_domain:
            heading = f"{'GPU' if place.on_gpu else DOMAIN_NAMES[place.name]}: {heading}"
        sparse = survey.places[place] <= _SPARSE_ROW
        height = 36 if place.on_gpu else 24
        if not sparse and len(shown) <= _MAX_ROWS // 3:
            height *= 2  # Room to read the shares.
        rows[place] = Row(name, lane_height=height, sparse=sparse)
        panel.sections.setdefault(heading, []).append(rows[place])
    return rows


def _order(place: Place, by_domain: bool) -> tuple[object, ...]:
    domain = len(DOMAIN_NAMES) if place.on_gpu else list(DOMAIN_NAMES).index(place.name)
    process = place.process.rank, place.process.folder, place.process.pid
    name = re.sub(r"\d+", lambda number: number[0].zfill(10), place.name)  # Queue 9 before queue 10.
    return domain if by_domain else 0, process, place.on_gpu, place.thread_id, domain, name
