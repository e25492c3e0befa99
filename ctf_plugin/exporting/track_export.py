"""The exports that a viewer shows as tracks."""

import itertools
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from ctf_plugin.exporting.selection import Selection
from ctf_plugin.exporting.timeline import Timeline
from ctf_plugin.exporting.tracks import Item
from ctf_plugin.exporting.waves import Waves
from ctf_plugin.messages import say
from ctf_plugin.version import __version__

Writer = Callable[[Iterable[Item], Mapping[str, str], Path], None]


def export_tracks(write: Writer, selection: Selection, path: Path) -> None:
    about = {"exported_by": f"ctf-plugin {__version__}"}
    if warnings := selection.warnings():
        about["warnings"] = " ".join(warnings)
    timeline = None
    if selection.origin is not None:
        about["origin_unix_ns"] = str(selection.origin)  # As a number, JavaScript would round it.
        timeline = Timeline(
            selection.trace, by_domain=selection.by_domain, label_launches=selection.label_launches
        )
    waves = (Waves(trace, instructions=selection.instructions) for trace in selection.thread_traces())
    items = itertools.chain(timeline or (), *waves)
    first = next(items, None)
    if first is None:
        raise selection.empty()
    write(itertools.chain([first], items), about, path)
    if timeline and timeline.reversed_spans:
        say(f"spans that end before they begin are drawn with no length: {timeline.reversed_spans:,}")
    if timeline and timeline.undefined_counters:
        say(f"counter values that are not finite are left out: {timeline.undefined_counters:,}")
