"""What the launcher says when the program has ended."""

import os
from collections.abc import Iterator

from ctf_plugin.core.trace import Trace
from ctf_plugin.recording.backends import assign_streams
from ctf_plugin.recording.collection import why_nothing_was_chosen
from ctf_plugin.recording.request import HIP, KFD, ROCTX, Domain, Request

# In the order of `enum ctf_backend`.
_BACKENDS = ("runtime", "roctracer", "sdk")
_SKIPPED_A_RANK = 1 << 8
_NAME_STREAMS = ("metrics", "strings_association", "losses")
_LOSSES = {
    "write_failed": "could not be written",
    "size_limit": "past --max-size",
    "too_late": "too far out of order",
    "never_completed": "of GPU work that had no record when its process ended",
    "no_memory": "for lack of memory",
    "too_deep": "nested too deeply",
}


def _why_not_attached(domain: Domain, request: Request, attached: set[str], simulated: bool) -> str:
    if domain is ROCTX:
        return "the program made no rocTX call"
    if not simulated and not os.path.exists("/dev/kfd"):
        return "there is no AMD GPU here (no /dev/kfd); --null-gpu runs the program on a stand-in"
    if not simulated and not os.access("/dev/kfd", os.R_OK | os.W_OK):
        return "/dev/kfd is not open to this user; join the group that owns it"
    if domain.streams[0] in assign_streams(request)["sdk"]:
        what = "HIP" if domain is HIP else "HSA"
        return f"the program never started {what}, or its {what} does not report to rocprofiler-sdk"
    if domain is HIP and request.backend == "roctracer":
        return "the program never started HIP, or loaded it after HSA had started, which roctracer misses"
    if "hsa_activity" in attached and domain.streams[0] == "hsa_api":
        return "no HSA headers were found; set HSA_INCLUDE"
    if domain is KFD:
        return "the program never called the driver"
    what = "HIP" if domain is HIP else "HSA"
    return f"the program never started {what}, or did so without our HSA_TOOLS_LIB in its environment"


def _absences(trace: Trace, request: Request, simulated: bool) -> Iterator[str]:
    attached = trace.attached()
    if trace.backends() == _SKIPPED_A_RANK:
        yield "no process was traced: --ranks names none of them"
        return
    reasons: dict[str, list[str]] = {}
    for domain in request.traced_domains:
        # Most programs have no annotations, and nobody asked for them.
        if domain.streams[0] not in attached and (request.domains or domain is not ROCTX):
            reasons.setdefault(_why_not_attached(domain, request, attached, simulated), []).append(
                domain.name
            )
    for reason, names in reasons.items():
        yield f"{', '.join(names)} never attached: {reason}"
    if request.counters and "counters" in attached and "counters" not in _events(trace):
        yield f"no counter was collected: {why_nothing_was_chosen(request.kernel_filter)}"
    if request.starts_paused and attached and not _events(trace):
        yield "nothing was recorded: --trace-start was off, and nobody resumed"


def _events(trace: Trace) -> dict[str, int]:
    return {
        stream: count for stream, count in trace.written().items() if count and stream not in _NAME_STREAMS
    }


def _closing_line(trace: Trace, simulated: bool) -> str:
    events, lost = _events(trace), trace.lost()
    by_stream = ", ".join(f"{stream} {count}" for stream, count in events.items())
    by_reason = ", ".join(f"{count} {_LOSSES[reason]}" for reason, count in lost.items())
    backends = " and ".join(name for bit, name in enumerate(_BACKENDS) if trace.backends() >> bit & 1)
    parts = [
        f"{trace.path}: {sum(events.values())} events" + (f" ({by_stream})" if events else ""),
        f"{sum(lost.values())} LOST ({by_reason})" if lost else "none lost",
        *([f"{backends} back end"] if backends else []),
        *(["simulated GPU"] if simulated else []),
    ]
    return "; ".join(parts)


def closing_lines(trace: Trace, request: Request, simulated: bool) -> Iterator[str]:
    yield from _absences(trace, request, simulated)
    if trace.exists():
        yield _closing_line(trace, simulated)
    else:
        total = sum(_events(trace).values()) + sum(trace.lost().values())
        yield f"{trace.path} was deleted or moved while the program ran: up to {total} events LOST"
