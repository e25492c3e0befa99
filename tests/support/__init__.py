"""What the tests share. docs/testing.md shows how it is used."""

import os
import subprocess
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
CACHE = Path(
    os.environ.get("CTF_TEST_CACHE")
    or Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "ctf-plugin-tests"
)


def sanitizer_environment():
    """What to add to a run's `env` to build and run our C under the address and UB sanitizers."""
    return {
        "CTF_PLUGIN_CFLAGS": "-Werror -Og -g1 -fsanitize=address,undefined -fno-sanitize-recover=all",
        "LD_PRELOAD": subprocess.check_output(["cc", "-print-file-name=libasan.so"], text=True).strip(),
        # AMD's runtime leaks and mixes its allocators, and those are not our faults.
        "ASAN_OPTIONS": "detect_leaks=0:alloc_dealloc_mismatch=0:new_delete_type_mismatch=0",
    }
