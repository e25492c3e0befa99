"""Writes Chrome's trace event format, one event a line."""

import functools
import json
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from ctf_plugin.exporting.extract import Extract
from ctf_plugin.exporting.ids import Ids
from ctf_plugin.exporting.track_export import export_tracks
from ctf_plugin.exporting.tracks import Arrow, Group, Item, Sample, Slice, Track

# Perfetto refuses the whole file over an escaped surrogate pair, so characters stay as they are.
_encode = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False, allow_nan=False).encode
_quoted = functools.lru_cache(maxsize=4096)(_encode)


def export(extract: Extract, path: Path) -> None:
    export_tracks(_write, extract, path)


def _write(items: Iterable[Item], about: Mapping[str, str], path: Path) -> None:
    with path.open("w", encoding="utf-8") as file:
        file.write(f'{{"displayTimeUnit":"ns","otherData":{_encode(about)},"traceEvents":[')
        separator = "\n"
        for event in _Events().of(items):
            file.write(separator + event)
            separator = ",\n"
        file.write("\n]}\n")


def _microseconds(nanoseconds: int) -> str:
    return f"{nanoseconds / 1000:.3f}"


def _metadata(name: str, place: str, /, **args: str | int) -> str:
    return f'{{"ph":"M","name":"{name}",{place},"args":{_encode(args)}}}'


class _Events:
    def __init__(self) -> None:
        self._pids = Ids()
        self._groups: dict[Group, tuple[int, Ids]] = {}
        self._first_lanes: dict[tuple[Group, str], int] = {}
        self._places: dict[Track, str] = {}  # The "pid" and "tid" members.

    def of(self, items: Iterable[Item]) -> Iterator[str]:
        for item in items:
            if item.track not in self._places:
                yield from self._declare(item)
            if isinstance(item, Sample):
                yield (
                    f'{{"ph":"C","name":{_quoted(item.track.name)},{self._places[item.track]},'
                    f'"ts":{_microseconds(item.time)},"args":{{"value":{item.value}}}}}'
                )
                continue
            yield self._slice(item)
            for arrow in (item.arrow_in,) if item.arrow_in else item.arrows_out:
                yield from self._arrow(arrow)

    def _declare(self, item: Item) -> Iterator[str]:
        track, group = item.track, item.track.group
        if group not in self._groups:
            self._groups[group] = self._pids.take(group.pid), Ids()
            yield _metadata("process_name", f'"pid":{self._groups[group][0]},"tid":0', name=group.name)
        pid, tids = self._groups[group]
        # Perfetto sorts by tid, so this keeps a row's lanes together.
        tid = tids.take(self._first_lanes[group, track.name] + track.lane if track.lane else track.thread_id)
        self._first_lanes.setdefault((group, track.name), tid)
        place = self._places[track] = f'"pid":{pid},"tid":{tid}'
        if isinstance(item, Slice):
            name = f"{track.name}, lane {track.lane + 1}" if track.lane else track.name
            yield _metadata("thread_name", place, name=name)
            yield _metadata("thread_sort_index", place, sort_index=track.order)

    def _slice(self, item: Slice) -> str:
        shape = '"i","s":"t"' if item.end is None else f'"X","dur":{_microseconds(item.end - item.begin)}'
        return (
            f'{{"ph":{shape},"name":{_quoted(item.name)},"cat":"{item.category}",{self._places[item.track]},'
            f'"ts":{_microseconds(item.begin)},"args":{_encode(item.details)}}}'
        )

    def _arrow(self, arrow: Arrow) -> Iterator[str]:
        """Nothing until both ends are known. Viewers take an arrow that points back in time for an error."""
        if arrow.source and arrow.target and arrow.source[1] <= arrow.target[1]:
            for phase, (track, time) in (('"s"', arrow.source), ('"f","bp":"e"', arrow.target)):
                yield (
                    f'{{"ph":{phase},"name":"launch","cat":"launch","id":{arrow.id},{self._places[track]},'
                    f'"ts":{_microseconds(time)}}}'
                )
