"""Who waits in a collective, and in which."""

from dataclasses import dataclass

from ctf_plugin.diagnosing.observing.collectives import Seat, SeenCollective
from ctf_plugin.diagnosing.observing.participant import Participant
from ctf_plugin.diagnosing.observing.queues import BusyQueue


@dataclass(frozen=True)
class CollectiveWait:
    since: int
    seat: Seat | None = None  # None if the trace does not say, as in a graph's replay.
    call: SeenCollective | None = None  # None with a seat: the communicator is still being made.
    queue: BusyQueue | None = None  # None if the host waits, in the call itself.

    @property
    def title(self) -> str:
        return self.call.title if self.call else "ncclCommInitRank" if self.seat else "a collective"


def _on_the_gpu(participant: Participant, queue: BusyQueue) -> list[CollectiveWait]:
    launches = [
        participant.call_with(kernel.correlation_id) for kernel in queue.candidates if kernel.is_collective
    ]
    waits = [
        CollectiveWait(queue.since, seat, call, queue)
        for seat, calls in participant.seats.items()
        for call in calls
        for launch in launches
        if launch
        and launch.thread_id == call.thread_id
        and call.begin <= launch.begin <= (call.end or launch.begin)
    ]
    return waits or [CollectiveWait(queue.since, queue=queue)]


def _on_the_host(participant: Participant) -> list[CollectiveWait]:
    waits: list[CollectiveWait] = []
    for stuck in (call for call in participant.stuck_calls if call.stream == "rccl_api"):
        calls = [(seat, call) for seat, calls in participant.seats.items() for call in calls]
        unlaunched = [
            (seat, call) for seat, call in calls if call.end is None and call.thread_id == stuck.thread_id
        ]
        waits += (CollectiveWait(stuck.begin, seat, call) for seat, call in unlaunched)
        if not unlaunched and stuck.name.startswith(("ncclCommInitRank", "ncclGroupEnd")):
            making = (seat for seat in participant.seats_in_the_making if not participant.seats.get(seat))
            waits += (CollectiveWait(stuck.begin, seat) for seat in making)
    return waits


def waits_of(participant: Participant) -> list[CollectiveWait]:
    """Those that have lasted for the time of a stall, the oldest first."""
    queues = [queue for queue in participant.stuck_queues if queue.is_in_collective]
    waits = [wait for queue in queues for wait in _on_the_gpu(participant, queue)]
    return sorted(waits + _on_the_host(participant), key=lambda wait: wait.since)
