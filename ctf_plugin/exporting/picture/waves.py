"""The panel of a thread trace: waves in flight on each shader engine, and the states of the traced waves."""

from collections import Counter

from ctf_plugin.exporting.picture.panel import Key, Panel, Row
from ctf_plugin.exporting.picture.text import counted, duration, kernel_label
from ctf_plugin.exporting.waves import Slot, ThreadTrace, slot_name, slot_of

_MAX_SLOTS = 96
_OCCUPANCY = "#2f6db5"
_STATES = {"exec": "#2e9b57", "wait": "#f0b429", "stall": "#d64545", "idle": "#aab1bd"}
_WAVE_EVENTS = ("att_occupancy_begin", "att_occupancy_end", "att_wave_begin")


def waves_panel(trace: ThreadTrace) -> Panel | None:
    """None if there is nothing to draw."""
    end = -1
    waves: Counter[Slot] = Counter()
    in_flight: Counter[int] = Counter()
    peaks: Counter[int] = Counter()
    for cycle, event in trace.events(*_WAVE_EVENTS):
        last = cycle + event.fields.get("duration", 0)
        end = max(end, last)
        engine = event.fields["shader_engine"]
        if event.name != "att_wave_begin":
            in_flight[engine] += 1 if event.name == "att_occupancy_begin" else -1
            peaks[engine] = max(peaks[engine], in_flight[engine])
        elif last >= trace.since:
            waves[slot_of(event)] += 1
    end = trace.until if in_flight.total() and trace.until < 2**63 else min(end, trace.until)
    if end <= trace.since:
        return None

    panel = Panel(f"Waves of {kernel_label(trace.kernel_name)}", trace.since, end, in_cycles=True)
    panel.facts = [
        trace.folder.name,
        counted(end - trace.since, "cycle"),
        counted(waves.total(), "traced wave"),
    ]
    if trace.clock_known:
        time = duration(trace.time_of(end) - trace.time_of(trace.since))
        panel.facts.append(f"{time} at {trace.hertz / 1e9:.2f} GHz")
    if len(waves) > _MAX_SLOTS:
        panel.warnings.append(
            f"{counted(len(waves) - _MAX_SLOTS, 'wave slot')} not shown: a .pftrace has them all"
        )
    peak = max(peaks.values(), default=0)
    engines = {
        engine: Row(f"SE {engine}", f"peak {peaks[engine]}", 36, capacity=peak, boxed=False)
        for engine in sorted(+peaks)
    }
    height = 22 if len(waves) <= 32 else 12
    slots = {
        slot: Row(slot_name(slot), counted(waves[slot], "wave"), height, boxed=False)
        for slot in sorted(waves)[:_MAX_SLOTS]
    }
    for heading, rows in (("Waves in flight, by shader engine", engines), ("Wave states, by slot", slots)):
        if rows:
            panel.sections[heading] = list(rows.values())
    _draw_occupancy(trace, panel, engines)
    _draw_states(trace, panel, slots)
    return panel


def _draw_occupancy(trace: ThreadTrace, panel: Panel, engines: dict[int, Row]) -> None:
    began: dict[Slot, int] = {}

    def finish(slot: Slot, end: int) -> None:
        if slot in began and (begin := began.pop(slot)) <= end and end > panel.begin:
            engines[slot[0]].add(panel.column(begin), panel.column(end), _OCCUPANCY)

    for cycle, event in trace.events("att_occupancy_begin", "att_occupancy_end"):
        finish(slot_of(event), cycle)
        if event.name == "att_occupancy_begin":
            began[slot_of(event)] = cycle
    for slot in list(began):
        finish(slot, panel.end)


def _draw_states(trace: ThreadTrace, panel: Panel, slots: dict[Slot, Row]) -> None:
    totals: Counter[str] = Counter()
    for cycle, event in trace.events("att_wave_state"):
        state = event.fields["state"]
        begin, end = max(cycle, panel.begin), min(cycle + event.fields["duration"], panel.end)
        if state in _STATES and begin < end:
            totals[state] += end - begin
            if row := slots.get(slot_of(event)):
                row.add(panel.column(begin), panel.column(end), _STATES[state])
    panel.legend = [
        Key(_STATES[state], state, f"{counted(cycles, 'cycle')}  {cycles / totals.total():4.0%}")
        for state, cycles in totals.most_common()
    ]
