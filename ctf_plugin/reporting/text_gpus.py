"""The parts of the text report that tell when and why the GPUs were idle."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from ctf_plugin.text import duration, line_width, share, shorten, table

Report = dict[str, Any]

_GAPS_SHOWN = 3


def _decades(report: Report) -> dict[str, list[tuple[int, Report]]]:
    """For each decade that occurs, shortest first: the GPUs' places in the report, and their gaps."""
    found = [(place, gaps) for place, gpu in enumerate(report["gpus"]) for gaps in gpu["gaps"]]
    decades = defaultdict(list)
    for place, gaps in sorted(found, key=lambda item: item[1]["from_ns"]):
        decades[_decade_name(gaps["from_ns"], gaps["below_ns"])].append((place, gaps))
    return decades


def _decade_name(least: int, below: int | None) -> str:
    low, high = (duration(ns or 0).replace(".00 ", " ").replace(".0 ", " ") for ns in (least, below))
    if not least or not below:
        return f"under {high}" if below else f"{low} and over"
    return f"{low.removesuffix(high[-3:])} to {high}"


def idle_rows(report: Report) -> Iterator[tuple[str, tuple[int, int, int, int]]]:
    """Each decade's label, and its total, count, minimum and maximum over all GPUs."""
    for name, of_gpus in _decades(report).items():
        totals, counts, least, most = (
            [gaps[key] for _, gaps in of_gpus] for key in ("total_ns", "count", "min_ns", "max_ns")
        )
        yield f"[idle, {name}]", (sum(totals), sum(counts), min(least), max(most))


def _gpu_name(report: Report, gpu: Report) -> str:
    folders = report["folders"]
    if len(folders) == 1:
        return f"GPU {gpu['agent_id']}"
    one_folder_per_host = len({folder["hostname"] for folder in folders}) == len(folders)
    return (
        f"GPU {gpu['agent_id']} {'on ' + gpu['hostname'] if one_folder_per_host else 'in ' + gpu['folder']}"
    )


def gpu_table(report: Report, top: int) -> Iterator[str]:
    gpus = report["gpus"]
    idle = {name: {place: gaps["total_ns"] for place, gaps in of} for name, of in _decades(report).items()}
    least_busy = sorted(range(len(gpus)), key=lambda place: gpus[place]["busy_share"])[:top]
    rows = (
        [
            share(gpus[place]["busy_share"]),
            *(duration(gpus[place][key]) for key in ("busy_ns", "idle_ns")),
            *(duration(totals[place]) if place in totals else "-" for totals in idle.values()),
            _gpu_name(report, gpus[place]),
        ]
        for place in sorted(least_busy)
    )
    which = f" (the {top:,} least busy of {len(gpus):,})" if len(gpus) > top else ""
    title = f"GPUs{which}, from their first work to their last, with idle time by length of gap"
    yield from table(title, ["busy", "busy for", "idle for", *idle, ""], rows)


def longest_gaps(report: Report, top: int) -> Iterator[str]:
    gaps = report["longest_gaps"]
    if gaps:
        yield from ("", "Longest idle gaps, and what the thread that launched the next work did meanwhile")
    for gap in gaps[: max(min(top, _GAPS_SHOWN), top // _GAPS_SHOWN)]:
        rank = f", rank {gap['rank']}" if gap["rank"] >= 0 else ""
        inside = f', in range "{shorten(gap["ranges"][-1], 30)}"' if gap["ranges"] else ""
        gpu = shorten(_gpu_name(report, gap), 60)
        opening = (
            f"  {duration(gap['duration_ns'])} at {gap['at_ns'] / 1e9:.6f} s on {gpu}{rank}{inside}, before "
        )
        yield opening + shorten(gap["next"], max(line_width() - len(opening), 30))
        yield "     " + _host_activity(gap, traced_calls=bool(report["api"]))


def _host_activity(gap: Report, traced_calls: bool) -> str:
    length, launched = gap["duration_ns"], gap["next_launched_at_ns"]
    if launched is None:
        return "unknown: the trace does not hold that launch"
    if launched <= gap["at_ns"]:
        return "the work was launched before the gap, and waited in the runtime or on the GPU"
    if not traced_calls:
        return f"no calls were traced; the launch came {duration(launched - gap['at_ns'])} into the gap"
    parts = {f"in {shorten(call['name'], 40)}": call["total_ns"] for call in gap["calls"]}
    parts["in other calls"] = gap["in_calls_ns"] - sum(parts.values())
    parts["outside traced calls"] = length - gap["in_calls_ns"]
    ranked = sorted(parts.items(), key=lambda part: -part[1])
    return ", ".join(f"{ns / length:.0%} {where}" for where, ns in ranked if ns >= length / 100)
