"""The report as text for a person."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from ctf_plugin.reporting.summary import CALL_TABLES, Summary, Table
from ctf_plugin.reporting.text_gpus import gpu_table, idle_rows, longest_gaps
from ctf_plugin.text import counted, duration, line_width, printable, share, shorten, size, table

Report = dict[str, Any]

_HEADERS = ("share", "total", "count", "mean", "min", "max")


def render(summary: Summary, top: int) -> Iterator[str]:
    report, tables = summary.report, summary.tables
    yield from _overview(summary)
    yield from warnings(report)
    yield from _kernels(report, tables["kernels"], top)
    yield from gpu_table(report, top)
    yield from longest_gaps(report, top)
    yield from _latency(report)
    yield from _copies(tables["copies"], report["bandwidth"], top)
    for domain in CALL_TABLES:
        title = _title(f"{domain.removesuffix('_api').upper()} calls", len(tables[domain]), top)
        yield from table(title, [*_HEADERS, "function"], _rows(tables[domain], top))
    yield from _ranges(report["ranges"], top)
    yield from _ranks(report, top)
    yield from _counters(report["counters"], top)
    yield from _failures(report, top)


def _title(title: str, count: int, top: int) -> str:
    return f"{title} (top {top:,} of {count:,})" if count > top else title


def _cells(total: int, count: int, least: int, most: int) -> list[str]:
    return [duration(total), f"{count:,}", duration(total / count), duration(least), duration(most)]


def _rows(by_name: Table, top: int) -> list[list[str]]:
    whole = sum(of.total for of in by_name.values())
    return [
        [share(of.total, whole), *_cells(of.total, of.count, of.least, of.most), name]
        for name, of in islice(by_name.items(), top)
    ]


def _sum(entries: list[Report], key: str) -> int:
    return sum(entry[key] for entry in entries)


def _overview(summary: Summary) -> Iterator[str]:
    report = summary.report
    hosts = {folder["hostname"] for folder in report["folders"]}
    where = printable(min(hosts)) if len(hosts) == 1 else counted(len(hosts), "host")
    folders = f", in {len(report['folders']):,} trace folders" if len(report["folders"]) > 1 else ""
    processes = counted(report["processes"], "process", "processes")
    yield f"{duration(report['duration_ns'])} of {processes}{f' on {where}' if where else ''}{folders}"
    if limits := list(_limits(report["selection"])):
        yield f"Limited to {'; '.join(limits)}"
    kernels, copies, calls = (_sum(report[key], "calls") for key in ("kernels", "copies", "api"))
    yield (
        f"{counted(kernels, 'kernel')} took {duration(_sum(report['kernels'], 'total_ns'))}; "
        f"{counted(copies, 'copy', 'copies')} took {duration(_sum(report['copies'], 'total_ns'))}; "
        f"{counted(calls, 'call')}"
        if any(summary.tables.values())
        else "There is no finished call, kernel, copy or range" + (" in this part" if limits else "")
    )


def _limits(selection: Report) -> Iterator[str]:
    since, until, ranks = selection["from_ns"], selection["to_ns"], selection["ranks"]
    if since is not None or until is not None:
        yield f"the time from {duration(since or 0)} to {'the end' if until is None else duration(until)}"
    if ranks is not None:
        yield shorten(f"rank {', '.join(map(str, ranks))}", 60)
    if selection["range"] is not None:
        yield f'range "{shorten(selection["range"], 60)}"'


def warnings(report: Report) -> Iterator[str]:
    if report["simulated"]:
        yield "SIMULATED: the GPU was the stand-in driver, so GPU times say nothing about hardware"
    if losses := report["losses"]:
        reasons = ", ".join(f"{count:,} {printable(reason)}" for reason, count in losses.items())
        yield f"LOST: {counted(sum(losses.values()), 'event')} ({reasons}), so totals are too low"
    if any(folder["repaired"] for folder in report["folders"]):
        yield "REPAIRED: this trace was damaged, and events may be missing"
    if report["unfinished"]:
        yield f"Not counted, for want of an end: {counted(report['unfinished'], 'span')}"
    if report["end_before_begin"]:
        yield f"Counted with a negative duration, as recorded: {counted(report['end_before_begin'], 'span')}"


def _kernels(report: Report, kernels: Table, top: int) -> Iterator[str]:
    ranked = list(zip((of.total for of in kernels.values()), _rows(kernels, top), strict=False))
    if ranked:
        ranked += ((gaps[0], ["", *_cells(*gaps), label]) for label, gaps in idle_rows(report))
    ranked.sort(key=lambda row: -row[0])
    title = _title("Kernels", len(kernels), top) + ", with the GPUs' idle gaps ranked among them"
    yield from table(title, [*_HEADERS, "kernel"], (row for _, row in ranked))


def _latency(report: Report) -> Iterator[str]:
    if of := report["launch_latency"]:
        unknown = f" ({of['kernels_without_launch']:,} more have no known launch)"
        title = f"From launch to start, for {counted(of['kernels'], 'kernel')}"
        yield ""
        yield title + (unknown if of["kernels_without_launch"] else "")
        yield (
            f"  min {duration(of['min_ns'])}, median {duration(of['median_ns'])}, "
            f"mean {duration(of['total_ns'] / of['kernels'])}, 99% {duration(of['p99_ns'])}, "
            f"max {duration(of['max_ns'])}"
        )


def _copies(copies: Table, bandwidth: dict[str, float], top: int) -> Iterator[str]:
    rows = _rows(copies, top)
    for row, (name, of) in zip(rows, copies.items(), strict=False):
        row[-1:-1] = (
            size(of.bytes) if of.bytes else "-",
            f"{size(bandwidth[name])}/s" if name in bandwidth else "-",
        )
    yield from table(_title("Copies", len(copies), top), [*_HEADERS, "size", "bandwidth", "kind"], rows)


def _ranges(ranges: list[Report], top: int) -> Iterator[str]:
    rows = (
        [
            *(duration(of["kernel_ns"]), f"{of['kernels']:,}", duration(of["copy_ns"])),
            *(duration(of["host_ns"]), f"{of['count']:,}", of["name"]),
        ]
        for of in ranges[:top]
    )
    title = _title("rocTX ranges", len(ranges), top) + ", with the GPU work launched inside them"
    yield from table(title, ["kernel time", "kernels", "copy time", "host time", "count", "range"], rows)


def _ranks(report: Report, top: int) -> Iterator[str]:
    ranks = report["ranks"]
    if len(ranks) < 2:
        return
    shown = sorted(ranks, key=lambda rank: -_sum(rank["kernels"], "total_ns"))[:top]
    rows = [
        [
            *(str(of["rank"]), shorten(of["hostname"], 24) if of["hostname"] else ""),
            *(duration(_sum(of["kernels"], "total_ns")), f"{_sum(of['kernels'], 'calls'):,}"),
            *(duration(_sum(of["copies"], "total_ns")), f"{_sum(of['api'], 'calls'):,}"),
            of["kernels"][0]["name"] if of["kernels"] else "-",
        ]
        for of in (*sorted(shown, key=lambda rank: rank["rank"]), {**report, "rank": "total", "hostname": ""})
    ]
    headers = ["rank", "host", "kernel time", "kernels", "copy time", "calls", "top kernel"]
    yield from table(_title("Ranks", len(ranks), top), headers, rows)


def _counters(kernels: list[Report], top: int) -> Iterator[str]:
    if kernels:
        yield from ("", _title("Counters", len(kernels), top) + ", as the mean per dispatch")
    width = line_width()
    for of in kernels[:top]:
        yield "  " + shorten(of["kernel"], width - 2)
        ratios = {"L2 hit rate": of["l2_hit_rate"], "32-byte reads": of["read_32b_share"]}
        items = [f"{label} {share(ratio)}" for label, ratio in ratios.items() if ratio is not None]
        items += (
            f"{shorten(value['name'], 60)} {_number(value['mean'])}" for value in of["values"][: 3 * top]
        )
        if len(of["values"]) > 3 * top:
            items.append(f"and {len(of['values']) - 3 * top:,} more")
        yield from _packed(items, width)


def _number(value: float | None) -> str:
    if value is None:
        return "not finite"
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def _packed(items: list[str], width: int) -> Iterator[str]:
    line = "  "
    for item in items:
        if line.strip() and len(line) + 3 + len(item) > width:
            yield line
            line = "  "
        line += "   " + item
    yield line


def _failures(report: Report, top: int) -> Iterator[str]:
    failed = report["failed_calls"]
    rows = ([f"{of['calls']:,}", of["result_name"] or str(of["result"]), of["name"]] for of in failed[:top])
    yield from table(_title("Failed calls", len(failed), top), ["count", "result", "function"], rows)
    calls, unknown = _sum(report["api"], "calls"), report["calls_without_result"]
    notes = {
        "No call failed.": calls and not failed and not unknown,
        f"The trace has no result for {unknown:,} of {calls:,} calls, so failures may be missing.": unknown,
        "The tracer lost no event.": not report["losses"],
    }
    if said := [note for note, applies in notes.items() if applies]:
        yield from ("", " ".join(said))
