"""stacks.py LIBRARY: prints, as JSON, the CPU nanoseconds of a call in each of bench/stacks.py's cases."""

import ctypes
import json
import statistics
import sys

FRAMES, PATHS, BATCHES = 30, 1024, 15
time_calls = ctypes.CDLL(sys.argv[1]).time_calls
time_calls.restype = ctypes.c_double


def below(python_frames, *arguments):
    return below(python_frames - 1, *arguments) if python_frames > 1 else time_calls(*arguments)


def typical(*arguments):
    return statistics.median(below(*arguments) for _ in range(BATCHES))


times = {}
for call, launches, count in ("hipFree(0)", False, 8192), ("launch", True, 1024):
    times[f"{call}, 30 Python frames"] = typical(FRAMES, launches, 0, 1, count)
    times[f"{call}, 30 native frames"] = typical(1, launches, FRAMES, 1, count)
    times[f"{call}, 30 of each"] = typical(FRAMES, launches, FRAMES, 1, count)
    if not launches:
        times["the first time that a stack is seen"] = below(FRAMES, launches, FRAMES, PATHS, PATHS)
    times[f"{call}, 30 of each, 1,024 stacks in turn"] = typical(FRAMES, launches, FRAMES, PATHS, count)
print(json.dumps(times))
