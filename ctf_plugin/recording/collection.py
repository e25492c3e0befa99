"""What one run collects from inside kernels, and from which of them."""

from dataclasses import dataclass

DEVICE_QUALIFIER = ":device="


@dataclass(frozen=True)
class KernelFilter:
    """Chooses the dispatches that get counters or a thread trace. Kernel events cover every dispatch.

    A dispatch must pass every test, and an empty one lets all pass. Names are those of the kernel events.
    """

    include_regex: str = ""  # Searched for in the name, in ECMAScript's syntax, like the next.
    exclude_regex: str = ""
    substrings: tuple[str, ...] = ()  # The name holds one of these.
    iterations: tuple[range, ...] = ()  # The kernel's own dispatches, counted from 1.
    dispatches: tuple[range, ...] = ()  # All of the process's dispatches, counted from 0.
    gpus: tuple[int, ...] = ()


@dataclass(frozen=True)
class ThreadTraceSettings:
    """The defaults are rocprofv3's."""

    target_cu: int = 1
    shader_engine_mask: int = 0x1
    simd_select: int = 0xF
    buffer_size: int = 0x6000000
    consecutive_kernels: int = 0  # Above 0: trace the whole device, from a chosen dispatch on, for so many.


def counters_on(gpu: int, counters: tuple[str, ...]) -> tuple[str, ...]:
    """The names of those that are for this GPU. `NAME:device=N` is for one alone."""
    parts = (counter.partition(DEVICE_QUALIFIER) for counter in counters)
    return tuple(dict.fromkeys(name for name, _, device in parts if not device or int(device) == gpu))


def why_nothing_was_chosen(kernel_filter: KernelFilter) -> str:
    if kernel_filter == KernelFilter():
        return "the program launched no kernel while it was being recorded"
    return (
        "the kernel filter matched no dispatch. `ctf-plugin report` lists the kernels' names and launch"
        " counts; iterations count from 1"
    )
