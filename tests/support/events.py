"""Reads traces with babeltrace2, which owes nothing to our own reader."""

from dataclasses import dataclass
from pathlib import Path

import bt2


@dataclass(frozen=True)
class Event:
    name: str
    time: int  # the clock's raw value
    wall_time: int  # ns since the epoch
    stream: str  # the file's name
    fields: dict  # packet context, event contexts and payload

    def __getitem__(self, field):
        return self.fields[field]


def read_events(directory, *names):
    """The events of every trace under `directory` in time order, or only those with one of `names`."""
    return [
        _event(message)
        for message in bt2.TraceCollectionMessageIterator(str(directory))
        if isinstance(message, bt2._EventMessageConst) and (not names or message.event.name in names)
    ]


def read_environment(trace):
    """The `env` block of one trace folder."""
    first = next(iter(bt2.TraceCollectionMessageIterator(str(trace))))
    return {
        key: str(value) if isinstance(value, bt2._StringValueConst) else int(value)
        for key, value in first.stream.trace.environment.items()
    }


def _event(message):
    event, clock = message.event, message.default_clock_snapshot
    packet_context = event.packet.context_field if event.packet is not None else None
    fields = {}
    for scope in (
        packet_context,
        event.common_context_field,
        event.specific_context_field,
        event.payload_field,
    ):
        if scope is not None:
            fields |= _plain(scope)
    return Event(event.name, clock.value, clock.ns_from_origin, Path(event.stream.name).name, fields)


def _plain(field):
    match field:
        case bt2._EnumerationFieldConst() if field.labels:
            return field.labels[0]
        case bt2._IntegerFieldConst():
            return int(field)
        case bt2._RealFieldConst():
            return float(field)
        case bt2._StructureFieldConst():
            return {name: _plain(member) for name, member in field.items()}
        case bt2._ArrayFieldConst():
            return [_plain(element) for element in field]
    # For an empty string, babeltrace 2.0 has the right length but the text of an earlier event.
    return str(field) if len(field) else ""
