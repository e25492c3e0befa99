"""rocTX ranges, with the GPU work that was launched while each was open."""

from collections.abc import Hashable, Iterator
from typing import Any

from ctf_plugin.reading.steps.annotated import family_of
from ctf_plugin.reporting.layout import title
from ctf_plugin.reporting.scope import Excerpt, Scope, finished
from ctf_plugin.reporting.section import Json, Summary, Totals
from ctf_plugin.reporting.tally import Statistics, Tally
from ctf_plugin.reporting.times_by_name import SpanGroup, TimesByName
from ctf_plugin.text import duration, table

_WORK = ("kernels", "copies")
_NONE = Statistics()


class RangeTimes(TimesByName):
    tables = ("ranges", *_WORK)

    def __init__(self, scope: Scope) -> None:
        super().__init__(scope)
        self._inside = {name: Tally() for name in _WORK}
        self._meanwhile = {name: Tally() for name in _WORK}  # By the launch's own ranges, and the others.

    def add(self, excerpt: Excerpt) -> None:
        self.add_spans(excerpt["ranges"].where(~excerpt["ranges"]["is_operator"]))
        for name in _WORK:
            work = excerpt[name].where(~excerpt[name]["internal"])
            self._inside[name].add_spans(work["ranges"], work["ranges"], work)
            work = finished(excerpt.batch[name])  # --range would leave out what other threads launched.
            work = work.where((work["other_ranges"] != 0) & ~work["internal"])
            self._meanwhile[name].add_spans(work["ranges"], work["other_ranges"], work)

    def totals(self) -> Iterator[tuple[Hashable, Any]]:
        yield from super().totals()
        yield "found", int(self.scope.has_range())
        names, range_names = self.legend.names, self.legend.range_names
        # Work counts for every range around its launch, and once for a range that is nested in itself.
        for work in _WORK:
            for path, _, statistics in self._inside[work]:
                yield from ((("inside", work, names[name]), statistics) for name in set(range_names(path)))
            for own, others, statistics in self._meanwhile[work]:
                for name in filter(self.scope.matches, set(range_names(others)) - set(range_names(own))):
                    yield ("meanwhile", work, names[name]), statistics

    @staticmethod
    def found_range(totals: Totals) -> bool:
        """Whether --range matched any."""
        return bool(totals.get("found"))

    @classmethod
    def describe(cls, summary: Summary) -> Json:
        totals, on_host = summary.totals[cls], cls.by_name(summary)
        with_work = (key[2] for key in totals if key != "found" and not isinstance(key, SpanGroup))
        ranges = []
        for name in dict.fromkeys([*on_host, *with_work]):
            host = on_host.get(name, _NONE)
            entry: Json = {"name": name, "count": host.calls, "host_ns": host.total}
            entry |= _work(totals, "inside", name)
            ranges.append(entry | {"other_threads": _work(totals, "meanwhile", name)})
        return {"ranges": sorted(ranges, key=lambda of: -_gpu_time(of) - _gpu_time(of["other_threads"]))}

    @classmethod
    def render(cls, summary: Summary, top: int) -> Iterator[str]:
        return cls._table(summary.report["ranges"], top)

    @classmethod
    def render_briefly(cls, summary: Summary, top: int) -> Iterator[str]:
        told_as_steps = summary.report["steps"].get("name")
        return cls._table(
            [of for of in summary.report["ranges"] if family_of(of["name"]) != told_as_steps], top
        )

    @staticmethod
    def _table(ranges: list[Json], top: int) -> Iterator[str]:
        heading = title("rocTX ranges", len(ranges), top) + ", with the GPU work launched inside them"
        headers = ["kernel time", "kernels", "copy time"]
        has_others = any(
            of["other_threads"]["kernels"] + of["other_threads"]["copies"] for of in ranges[:top]
        )
        if has_others:
            heading += ", and (+) what other threads launched meanwhile"
            headers += ["+" + header for header in headers]
        rows = (
            [
                *_cells(of),
                *(_cells(of["other_threads"]) if has_others else ()),
                *(duration(of["host_ns"]), f"{of['count']:,}", of["name"]),
            ]
            for of in ranges[:top]
        )
        yield from table(heading, [*headers, "host time", "count", "range"], rows)

    @classmethod
    def csv_tables(cls) -> tuple[str, ...]:
        return ("ranges",)


def _work(totals: Totals, relation: str, name: str) -> Json:
    kernels, copies = (totals.get((relation, work, name), _NONE) for work in _WORK)
    return {
        "kernels": kernels.calls,
        "kernel_ns": kernels.total,
        "copies": copies.calls,
        "copy_ns": copies.total,
    }


def _gpu_time(work: Json) -> int:
    return int(work["kernel_ns"] + work["copy_ns"])


def _cells(work: Json) -> list[str]:
    return [duration(work["kernel_ns"]), f"{work['kernels']:,}", duration(work["copy_ns"])]
