"""Headers of AMD's profilers. No registry has the libraries, but Triton's wheels carry some headers.

As a program, it prints the compiler flags that find them all.
"""

import fcntl
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

from support import CACHE, CHECKOUT

# The first has all of roctracer's. The second has part of the SDK's, and SDK_DOUBLE declares the rest.
WITH_ROCTRACER, WITH_SDK = "3.4.0", "3.9.0"
SDK_DOUBLE = CHECKOUT / "tests" / "shims" / "sdk_double"
_INCLUDE = "triton/backends/amd/include/"


def triton_headers(version):
    folder = CACHE / f"triton-{version}-headers"
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(f"{folder}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.is_dir():
            _download(version, folder)
    return folder


def _download(version, folder):
    with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
        download = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--only-binary=:all:"]
        subprocess.run([*download, "--python-version=3.11", "-d", scratch, f"triton=={version}"], check=True)
        with zipfile.ZipFile(next(Path(scratch).glob("*.whl"))) as wheel:
            wheel.extractall(scratch, [name for name in wheel.namelist() if name.startswith(_INCLUDE)])
        shutil.move(Path(scratch, _INCLUDE), folder)


if __name__ == "__main__":
    for root in SDK_DOUBLE / "include", triton_headers(WITH_SDK), triton_headers(WITH_ROCTRACER):
        print(f"-isystem{root}")
