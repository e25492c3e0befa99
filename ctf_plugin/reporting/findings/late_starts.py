"""Work that was launched in time starts late, on a GPU that runs nothing of this trace."""

from ctf_plugin.reporting.findings.finding import Finding, idle, worst_gpu
from ctf_plugin.reporting.idle_causes import IdleCause
from ctf_plugin.reporting.section import Summary
from ctf_plugin.text import counted, duration

_FROM_100_US = slice(2, None)


def find(summary: Summary) -> Finding | None:
    gpu = worst_gpu(summary, lambda gpu: idle(summary, gpu, IdleCause.QUEUED, _FROM_100_US))
    # The stand-in's GPU is a thread, which is late whenever it gets no core.
    if not gpu or summary.report["simulated"]:
        return None
    return Finding(
        gpu.time.total,
        gpu.span,
        f"{gpu.name} leaves launched work waiting.",
        f"In {counted(gpu.time.count, 'gap')} of up to {duration(gpu.time.most)}, its launch had returned.",
        "Look for another process on this GPU, or for a stream that waits for an event or a host function.",
    ).if_it_matters(0.2)
