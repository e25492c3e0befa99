"""Asks rocprofiler-sdk about counters, through its shim: sdk_query.py SHIM SDK [COUNTER...]

It is a program of its own, because the SDK may crash, and because it needs the traced program's environment.
"""

import ctypes
import json
import os
import sys
from ctypes import c_char_p, c_int32, c_size_t, c_void_p
from typing import Any

_Visitor = ctypes.CFUNCTYPE(None, c_char_p, c_char_p, c_char_p, c_char_p)


def _describe(shim: ctypes.CDLL, gpu: int, wanted: list[str]) -> dict[str, Any]:
    counters: dict[str, list[str]] = {}

    def keep(*fields: bytes | None) -> None:
        name, *rest = ((field or b"").decode(errors="replace") for field in fields)
        counters[name] = rest

    def fits(names: list[str], visitor: object = None) -> bool:
        array = (c_char_p * len(names))(*map(os.fsencode, names))
        return shim.ctf_sdk_try_counters(gpu, array, len(names), visitor) is None

    fits([], _Visitor(keep))
    passes: list[list[str]] = []
    impossible = []
    for name in filter(counters.__contains__, wanted):
        if roomy := next((names for names in passes if fits([*names, name])), None):
            roomy.append(name)
        elif fits([name]):
            passes.append([name])
        else:
            impossible.append(name)
    return {"counters": counters, "passes": passes, "impossible": impossible}


def main(shim_path: str, sdk_path: str, *wanted: str) -> None:
    # The SDK's own messages must not land in the answer.
    answer = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    try:
        ctypes.CDLL(sdk_path, os.RTLD_LAZY)
        shim = ctypes.CDLL(shim_path)
    except OSError as error:
        sys.exit(str(error))
    shim.ctf_sdk_gpu_architecture.restype = c_char_p
    has_counters = hasattr(shim, "ctf_sdk_try_counters")
    if has_counters:
        shim.ctf_sdk_try_counters.restype = c_char_p
        shim.ctf_sdk_try_counters.argtypes = c_int32, c_void_p, c_size_t, c_void_p
    gpus = [
        shim.ctf_sdk_gpu_architecture(gpu).decode()
        for gpu in range(shim.ctf_sdk_count_gpus(os.fsencode(sdk_path)))
    ]
    kinds = {name: _describe(shim, gpus.index(name), list(wanted)) for name in set(gpus) if has_counters}
    with answer:
        json.dump({"gpus": gpus, "architectures": kinds}, answer)


if __name__ == "__main__":
    main(*sys.argv[1:])
