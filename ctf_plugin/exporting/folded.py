"""Writes a flame graph as folded text, which flamegraph.pl and inferno draw. Values are nanoseconds."""

from pathlib import Path

from ctf_plugin.exporting.extract import Extract
from ctf_plugin.exporting.flames import gpu_time_by_stack


def export(extract: Extract, path: Path) -> None:
    with path.open("w", encoding="utf-8") as file:
        for flames, time in gpu_time_by_stack(extract):
            print(";".join(flame.name.replace(";", ",") for flame in flames), time, file=file)
