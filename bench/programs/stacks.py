"""stacks.py LIBRARY: prints, as JSON, the CPU nanoseconds of a call with no stack and what a stack adds.

Launches vary more from run to run than a stack costs. So batches with and without take turns in one process.
"""

import ctypes
import json
import statistics
import sys

FRAMES, PATHS, PAIRS = 30, 1024, 41
library = ctypes.CDLL(sys.argv[1])
library.time_calls.restype = ctypes.c_double

# `struct ctf_stack_source`, whose second member reads the stack.
in_use = ctypes.c_void_p.in_dll(ctypes.CDLL(None), "ctf_stacks")
real = in_use.value
idle = (ctypes.c_void_p * 4).from_buffer_copy(ctypes.string_at(real, 32))
idle[1] = ctypes.cast(library.no_stack, ctypes.c_void_p)


def below(python_frames, *arguments):
    return below(python_frames - 1, *arguments) if python_frames > 1 else library.time_calls(*arguments)


def compare(python_frames, launches, native_frames, paths, pairs=PAIRS):
    times = []
    for source in (ctypes.addressof(idle), real) * pairs:
        in_use.value = source
        times.append(below(python_frames, launches, native_frames, paths, PATHS))
    without, added = times[::2], map(float.__sub__, times[1::2], times[::2])
    return statistics.median(without), statistics.median(added)


times = {}
for call, launches in ("hipFree(0)", False), ("launch", True):
    times[f"{call}, 30 Python frames"] = compare(FRAMES, launches, 0, 1)
    times[f"{call}, 30 native frames"] = compare(1, launches, FRAMES, 1)
    times[f"{call}, 30 of each"] = compare(FRAMES, launches, FRAMES, 1)
    times[f"{call}, 30 of each, 1,024 stacks in turn"] = compare(FRAMES, launches, FRAMES, PATHS)
times["the first time that a stack is seen"] = compare(FRAMES, False, FRAMES - 1, PATHS, pairs=1)
print(json.dumps(times))
