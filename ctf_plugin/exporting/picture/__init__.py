"""The PNG export."""

from pathlib import Path

from ctf_plugin.exporting.picture.figure import draw
from ctf_plugin.exporting.picture.text import counted
from ctf_plugin.exporting.picture.timeline import timeline_panels
from ctf_plugin.exporting.picture.waves import waves_panel
from ctf_plugin.exporting.selection import Selection

_MAX_THREAD_TRACES = 4


def export_picture(selection: Selection, path: Path) -> None:
    thread_traces = selection.thread_traces()
    panels = (
        [] if selection.origin is None else timeline_panels(selection.trace, by_domain=selection.by_domain)
    )
    panels += filter(None, map(waves_panel, thread_traces[:_MAX_THREAD_TRACES]))
    if not panels:
        raise selection.empty()
    panels[0].warnings += selection.warnings()
    if others := thread_traces[_MAX_THREAD_TRACES:]:
        panels[0].warnings.append(
            f"{counted(len(others), 'thread trace')} not shown: export each one's folder."
        )
    draw(panels, path)
