"""The panel of threads and queues. A first reading finds its extent, rows and colours; a second draws."""

import datetime
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from ctf_plugin.exporting.lanes import Lanes
from ctf_plugin.exporting.names import DOMAIN_NAMES, process_names, queue_name
from ctf_plugin.exporting.picture.palette import Palette
from ctf_plugin.exporting.picture.panel import MAX_LANES, Arrow, Panel, Row
from ctf_plugin.exporting.picture.text import counted, duration
from ctf_plugin.reading import Barrier, Call, Copy, Kernel, Mark, Operation, Process, Range, Span, Trace

_MAX_ROWS = 48
_MAX_ARROWS = 60
_SPARSE_ROW = 300  # Spans.


class _Place(NamedTuple):
    process: Process
    on_gpu: bool
    thread_id: int
    name: str  # A queue's, or else a domain.


def _place(span: Span) -> _Place:
    if isinstance(span, Operation):
        return _Place(span.process, True, 0, queue_name(span))
    assert isinstance(span, (Call, Range, Mark))
    if isinstance(span, Range) and span.range_id is not None:
        return _Place(span.process, False, -1, span.domain)
    return _Place(span.process, False, span.thread_id, span.domain)


def _spans(trace: Trace) -> Iterator[Span]:
    return trace.spans(Call, Kernel, Copy, Barrier, Range, Mark, progress=True)


class _Survey:
    def __init__(self, trace: Trace) -> None:
        self.begin, self.end = 2**63, -(2**63)
        self.places: Counter[_Place] = Counter()
        self.types: Counter[type] = Counter()
        self.palette = Palette()
        for span in _spans(trace):
            self.palette.count(span)
            self.begin = min(self.begin, span.begin)
            self.end = max(self.end, span.begin, span.end)
            self.places[_place(span)] += 1
            self.types[type(span)] += 1
        self.begin = self.begin if trace.since is None else trace.since
        self.end = self.end if trace.until is None else min(trace.until, self.end)


def timeline_panel(trace: Trace, *, by_domain: bool) -> Panel | None:
    """None if there is nothing to draw."""
    survey = _Survey(trace)
    if not survey.places:
        return None
    panel = _titled_panel(trace, survey)
    rows = _add_rows(panel, survey, process_names(trace.processes()), by_domain)
    panel.legend = survey.palette.legend()
    with_arrows = survey.types[Kernel] + survey.types[Copy] <= _MAX_ARROWS
    lanes: dict[Row, Lanes] = defaultdict(Lanes)
    for span in _spans(trace):
        row = rows.get(_place(span))
        if row is None:
            continue
        left = panel.column(span.begin - trace.start)
        right = max(panel.column(span.end - trace.start), left)
        if isinstance(span, Mark) or (isinstance(span, Range) and span.range_id is None):
            lane = len(span.ranges)
        else:
            # An overlap too small to see needs no lane.
            lane = min(lanes[row].place(round(left), round(right) - 1), MAX_LANES - 1)
        row.add(left, right, *survey.palette.colour_and_label(span), lane)
        if with_arrows and isinstance(span, Kernel | Copy) and (span.launch_time or 0) >= survey.begin:
            hip, hsa = (
                rows.get(_Place(span.process, False, span.thread_id, d)) for d in ("hip_api", "hsa_api")
            )
            if span.launch_time and (source := hip or hsa):
                panel.arrows.append(
                    Arrow(source, panel.column(span.launch_time - trace.start), row, left, lane)
                )
    return panel


def _titled_panel(trace: Trace, survey: _Survey) -> Panel:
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


def _add_rows(panel: Panel, survey: _Survey, names: dict[Process, str], by_domain: bool) -> dict[_Place, Row]:
    shown = sorted(survey.places, key=lambda place: (not place.on_gpu, -survey.places[place]))[:_MAX_ROWS]
    if left_out := len(survey.places) - len(shown):
        panel.warnings.append(
            f"{counted(left_out, 'quieter row')} not shown: narrow it with --rank, --from or --to"
        )
    rows = {}
    for place in sorted(shown, key=lambda place: _order(place, by_domain)):
        if place.on_gpu:
            name = place.name
        elif place.thread_id < 0:
            name = "rocTX ranges"
        else:
            name = f"Thread {place.thread_id} {DOMAIN_NAMES[place.name]}"
        heading = names[place.process]
        if by_domain:
            heading = f"{'GPU' if place.on_gpu else DOMAIN_NAMES[place.name]}: {heading}"
        count = survey.places[place]
        sparse = count <= _SPARSE_ROW
        height = 36 if place.on_gpu else 24
        if not sparse and len(shown) <= _MAX_ROWS // 3:
            height *= 2  # Room to read the shares.
        rows[place] = Row(name, counted(count, "span"), height, sparse)
        panel.sections.setdefault(heading, []).append(rows[place])
    return rows


def _order(place: _Place, by_domain: bool) -> tuple[object, ...]:
    domain = len(DOMAIN_NAMES) if place.on_gpu else list(DOMAIN_NAMES).index(place.name)
    process = place.process.rank, place.process.folder, place.process.pid
    name = re.sub(r"\d+", lambda number: number[0].zfill(10), place.name)  # Queue 9 before queue 10.
    return domain if by_domain else 0, process, place.on_gpu, place.thread_id, domain, name
