"""Who has not come to a collective in which another waits."""

from ctf_plugin.diagnosing.observing.collectives import Seat, SeenCollective
from ctf_plugin.diagnosing.observing.job import ObservedJob
from ctf_plugin.diagnosing.observing.participant import Participant
from ctf_plugin.diagnosing.observing.waits import CollectiveWait


def _is_elsewhere(participant: Participant, waiting: set[Participant]) -> bool:
    """Whether it neither waits in any collective, nor has work on a GPU that may lead to one."""
    is_idle = participant.knows_every_queue and not participant.busy_queues
    return participant not in waiting and (not participant.runs or participant.is_quiet) and is_idle


def _has_entered(peer: Participant, seat: Seat, waiter: Seat, call: SeenCollective) -> bool | None:
    """None if the trace cannot tell."""
    if call.is_between_two:
        answer = "Recv" if call.operation == "Send" else "Send"
        calls = [
            each
            for each in peer.seats.get(seat, [])
            if (each.operation, each.peer) == (answer, waiter.member)
        ]
    else:
        calls = [each for each in peer.seats.get(seat, []) if not each.is_between_two]
    if calls and calls[-1].sequence >= call.sequence:
        return True
    is_known = (calls or peer.knows_all_collectives) and peer.has_all_of(
        "collectives", calls[-1].begin if calls else 0
    )
    return False if is_known else None


def _from_making(
    job: ObservedJob, waiter: Participant, seat: Seat, waiting: set[Participant]
) -> list[Participant]:
    """Nothing says who was to join. If it is as large as the job, everybody was."""
    joined = job.communicators[seat.communicator]
    if waiter.life.rank >= 0:
        ranks = {each.life.rank for each in joined.values()}
        is_world = seat.members == len(job.ranks)
        others = [
            max(of, key=lambda each: each.last_active) for rank, of in job.ranks.items() if rank not in ranks
        ]
        return others if is_world else []
    others = [each for each in job.participants if each not in waiting]
    return others if len(others) == seat.members - len(joined) else []


def absent_from(
    job: ObservedJob, waiter: Participant, wait: CollectiveWait, waiting: set[Participant]
) -> dict[Participant, bool]:
    """Each with whether its own collectives prove it. Otherwise it is only seen not to be waiting."""
    if wait.seat is None:
        return {
            each: False
            for each in job.peers_of(waiter)
            if _is_elsewhere(each, waiting) and each.last_gpu_progress
        }
    if wait.call is None:
        return dict.fromkeys(_from_making(job, waiter, wait.seat, waiting), True)
    absent = {}
    for seat, peer in job.communicators[wait.seat.communicator].items():
        if seat == wait.seat or (wait.call.is_between_two and seat.member != wait.call.peer):
            continue
        entered = _has_entered(peer, seat, wait.seat, wait.call)
        if entered is False or (entered is None and _is_elsewhere(peer, waiting)):
            absent[peer] = entered is False
    return absent
