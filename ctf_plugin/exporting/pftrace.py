"""Writes Perfetto's own format: track events, with Perfetto's protocol buffer classes."""

import itertools
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace, TracePacket, TrackDescriptor, TrackEvent

from ctf_plugin.exporting.extract import Extract
from ctf_plugin.exporting.ids import Ids
from ctf_plugin.exporting.track_export import export_tracks
from ctf_plugin.exporting.tracks import Group, Item, Sample, Slice, Track

_ITEMS_PER_BATCH = 10_000


def export(extract: Extract, path: Path) -> None:
    export_tracks(_write, extract, path)


def _write(items: Iterable[Item], about: Mapping[str, str], path: Path) -> None:
    tracks = _Tracks()
    remaining = iter(items)
    with path.open("wb") as file:
        # Traces that are written one after another read as one.
        file.write(_header(about).SerializeToString())
        while batch := list(itertools.islice(remaining, _ITEMS_PER_BATCH)):
            file.write(_Batch(tracks).of(batch).SerializeToString())


def _header(about: Mapping[str, str]) -> Any:
    trace = Trace()
    metadata = trace.packet.add(trusted_packet_sequence_id=1).chrome_events.metadata
    for name, value in about.items():
        metadata.add(name=name, string_value=value)
    return trace


class _Tracks:
    """Describes each group and track when it is first used."""

    def __init__(self) -> None:
        self.uuids: dict[Group | Track, int] = {}
        self._pids = Ids()
        self._processes: dict[Group, tuple[int, Ids]] = {}

    def declare(self, item: Item, trace: Any) -> int:
        track, group = item.track, item.track.group
        if group not in self.uuids:
            heading = self._add(group, trace)
            if group.pid is None:
                heading.name = group.name
                heading.child_ordering = TrackDescriptor.LEXICOGRAPHIC
            else:
                self._processes[group] = self._pids.take(group.pid), Ids()
                heading.process.pid = self._processes[group][0]
                heading.process.process_name = group.name
        descriptor = self._add(track, trace)
        if track.thread_id is None:
            # Perfetto shows tracks of one name and parent as the lanes of one row.
            descriptor.name = track.name
            descriptor.parent_uuid = self.uuids[group]
            if isinstance(item, Sample):
                descriptor.counter.SetInParent()
        else:
            descriptor.thread.pid, tids = self._processes[group]
            descriptor.thread.tid = tids.take(track.thread_id)
            if descriptor.thread.tid != track.thread_id:  # Otherwise Perfetto gives it that name.
                descriptor.thread.thread_name = track.name
        return self.uuids[track]

    def _add(self, key: Group | Track, trace: Any) -> Any:
        descriptor = trace.packet.add(trusted_packet_sequence_id=1).track_descriptor
        descriptor.uuid = self.uuids[key] = len(self.uuids) + 1
        return descriptor


class _Batch:
    """Packets that share a table of names, since a kernel's can be kilobytes long."""

    def __init__(self, tracks: _Tracks) -> None:
        self._tracks = tracks
        self._trace = Trace()
        self._interned = self._trace.packet.add(
            trusted_packet_sequence_id=1, sequence_flags=TracePacket.SEQ_INCREMENTAL_STATE_CLEARED
        ).interned_data
        self._names: dict[str, int] = {}
        self._categories: dict[str, int] = {}
        self._keys: dict[str, int] = {}

    def of(self, items: Iterable[Item]) -> Any:
        for item in items:
            uuid = self._tracks.uuids.get(item.track) or self._tracks.declare(item, self._trace)
            if isinstance(item, Sample):
                self._event(TrackEvent.TYPE_COUNTER, uuid, item.time).double_counter_value = item.value
            else:
                self._slice(item, uuid)
        for table, texts in (
            (self._interned.event_names, self._names),
            (self._interned.event_categories, self._categories),
            (self._interned.debug_annotation_names, self._keys),
        ):
            for text, iid in texts.items():
                table.add(iid=iid, name=text)
        return self._trace

    def _slice(self, item: Slice, uuid: int) -> None:
        kind = TrackEvent.TYPE_INSTANT if item.end is None else TrackEvent.TYPE_SLICE_BEGIN
        event = self._event(kind, uuid, item.begin)
        event.name_iid = _intern(self._names, item.name)
        event.category_iids.append(_intern(self._categories, item.category))
        for key, value in item.details.items():
            _annotate(event.debug_annotations.add(), _intern(self._keys, key), value)
        for arrow in item.arrows_out:
            event.flow_ids.append(arrow.id)
        if item.arrow_in:
            event.terminating_flow_ids.append(item.arrow_in.id)
        if item.end is not None:
            self._event(TrackEvent.TYPE_SLICE_END, uuid, item.end)

    def _event(self, kind: int, uuid: int, time: int) -> Any:
        packet = self._trace.packet.add()
        packet.timestamp = time
        packet.trusted_packet_sequence_id = 1
        packet.sequence_flags = TracePacket.SEQ_NEEDS_INCREMENTAL_STATE
        event = packet.track_event
        event.type = kind
        event.track_uuid = uuid
        return event


def _intern(table: dict[str, int], text: str) -> int:
    return table.setdefault(text, len(table) + 1)


def _annotate(annotation: Any, key: int, value: object) -> None:
    annotation.name_iid = key
    if isinstance(value, bool):
        annotation.bool_value = value
    elif isinstance(value, int) and value < 0:
        annotation.int_value = value
    elif isinstance(value, int):
        annotation.uint_value = value
    else:
        annotation.string_value = str(value)
