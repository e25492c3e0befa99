"""The collectives that one process entered last, and the communicators that it belongs to."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from ctf_plugin.reading.tails import Tail


@dataclass
class SeenCollective:
    operation: str
    communicator: int
    sequence: int
    history: int  # Equal in two ranks if they have agreed on every collective up to this one.
    count: int
    data_type: str
    bytes: int
    reduction: str
    peer: int  # Or the root.
    thread_id: int
    begin: int
    end: int | None = None  # When the host had launched it.

    @property
    def is_between_two(self) -> bool:
        return self.operation in ("Send", "Recv")

    @property
    def title(self) -> str:
        side = {"Send": f" to member {self.peer}", "Recv": f" from member {self.peer}"}
        return f"{self.operation} {self.sequence}{side.get(self.operation, '')}"


class Seat(NamedTuple):
    """A place in a communicator. One process can have several, one for each GPU."""

    communicator: int
    member: int
    members: int


_COPIED = "operation communicator sequence history count data_type bytes reduction peer thread_id".split()  # noqa: SIM905


def seats_in_the_making(tails: Iterable[Tail]) -> list[Seat]:
    """Those for which ncclCommInitRank has not returned."""
    events = [event for tail in tails if tail.file.stream == "communicators" for event in tail.events]
    ready = {
        (each.fields["communicator"], each.fields["member"])
        for each in events
        if each.name == "communicator_ready"
    }
    joined = (
        Seat(*(each.fields[name] for name in Seat._fields))
        for each in events
        if each.name == "communicator_joined"
    )
    return [seat for seat in joined if seat[:2] not in ready]


def collectives_from(tails: Iterable[Tail]) -> dict[Seat, list[SeenCollective]]:
    seats: dict[Seat, list[SeenCollective]] = {}
    by_id: dict[int, SeenCollective] = {}
    events = (
        event
        for tail in tails
        if tail.file.stream in ("collectives", "communicators")
        for event in tail.events
    )
    for event in sorted(events, key=lambda event: event.time):
        fields = event.fields
        if event.name == "collective_end":
            if call := by_id.pop(fields["collective_id"], None):
                call.end = event.time
        elif event.name != "communicator_ready" and fields["communicator"] and fields["member"] >= 0:
            calls = seats.setdefault(Seat(*(fields[name] for name in Seat._fields)), [])
            if event.name == "collective_begin" and fields["sequence"]:
                calls.append(SeenCollective(**{name: fields[name] for name in _COPIED}, begin=event.time))
                by_id[fields["collective_id"]] = calls[-1]
    return seats
