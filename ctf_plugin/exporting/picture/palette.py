"""The timeline's colours: one for each of the top kernels, and one for each other kind of span."""

import functools
import re
from collections import Counter

from ctf_plugin.exporting.picture.panel import Key
from ctf_plugin.exporting.picture.text import counted, duration, kernel_label
from ctf_plugin.reading import Barrier, Call, Copy, Kernel, Mark, Range, Span

# The GPU gets strong colours and the host pale ones.
_KERNEL_COLOURS = ("#2f6db5", "#e8821e", "#2e9b57", "#8a56b8", "#1ba3b5", "#a9682f", "#b5b021")
_OTHER_KERNELS = "#66707f"
_COLOURS = {
    "copies to the GPU": "#d6519a",
    "copies from the GPU": "#8f2457",
    "other copies and fills": "#e89ac4",
    "barriers": "#c9ccd2",
    "launch calls": "#8fb8e8",
    "copy calls": "#f2c4dc",
    "waiting calls": "#f3d98b",
    "memory calls": "#a9dbb4",
    "other calls": "#b9bfc9",
    "rocTX ranges": "#cdbfec",
    "rocTX marks": "#4b3a80",
}
_COPY_KINDS = {"CopyHostToDevice": "copies to the GPU", "CopyDeviceToHost": "copies from the GPU"}
_CALL_KINDS = {
    "launch calls": "launch",
    "copy calls": "memcpy|memset|copy|fill",
    "waiting calls": "synchronize|wait",
    "memory calls": "alloc|free|map_memory",
}


@functools.cache
def _call_kind(name: str) -> str:
    return next((kind for kind, words in _CALL_KINDS.items() if re.search(words, name, re.I)), "other calls")


def _kind(span: Span) -> str:
    if isinstance(span, Call):
        return _call_kind(span.name)
    if isinstance(span, Copy):
        return _COPY_KINDS.get(span.name, "other copies and fills")
    return {Barrier: "barriers", Range: "rocTX ranges", Mark: "rocTX marks"}[type(span)]


class Palette:
    """It must `count` every span before it is asked anything."""

    def __init__(self) -> None:
        self._kinds: set[str] = set()
        self._runs: Counter[str] = Counter()
        self._times: Counter[str] = Counter()

    def count(self, span: Span) -> None:
        if isinstance(span, Kernel):
            self._runs[span.name] += 1
            self._times[span.name] += max(span.duration, 0)
        else:
            self._kinds.add(_kind(span))

    def colour_and_label(self, span: Span) -> tuple[str, str]:
        return self._kernels[span.name] if isinstance(span, Kernel) else (_COLOURS[_kind(span)], span.name)

    def legend(self) -> list[Key]:
        ranked = list(self._kernels)
        top, others = ranked[: len(_KERNEL_COLOURS)], ranked[len(_KERNEL_COLOURS) :]
        keys = [Key(*self._kernels[name], self._figures([name])) for name in top]
        if others:
            keys.append(Key(_OTHER_KERNELS, counted(len(others), "other kernel"), self._figures(others)))
        return keys + [Key(colour, kind) for kind, colour in _COLOURS.items() if kind in self._kinds]

    @functools.cached_property
    def _kernels(self) -> dict[str, tuple[str, str]]:
        colours = iter(_KERNEL_COLOURS)
        return {
            name: (next(colours, _OTHER_KERNELS), kernel_label(name)) for name, _ in self._times.most_common()
        }

    def _figures(self, names: list[str]) -> str:
        time = sum(self._times[name] for name in names)
        runs = counted(sum(self._runs[name] for name in names), "run")
        return f"{runs} {duration(time):>9} {time / max(self._times.total(), 1):6.1%}"
