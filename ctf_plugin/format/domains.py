"""What a user can ask to have traced, as barectf_config/domains.yaml declares it."""

import functools
from typing import Any, NamedTuple

from ctf_plugin.format.config import section


class PresetFilter(NamedTuple):
    flag: str
    help: str
    leaves_out: tuple[str, ...]


class Domain(NamedTuple):
    """barectf_config/schemas/events.yaml describes the fields."""

    key: str  # "hip"
    name: str  # "HIP"
    streams: tuple[str, ...]
    flag: str
    help: str
    flag_adds: tuple[str, ...]
    by_default: bool
    keeps_default: bool
    in_sys_trace: bool
    job_keys: tuple[tuple[str, ...], ...]
    filtered_stream: str  # Empty if it has no filters.
    preset_filters: tuple[PresetFilter, ...]


def _domain(key: str, table: dict[str, Any]) -> Domain:
    entry = table[key]
    flag = entry.get("flag", {})
    calls = [name for name, stream in entry["streams"].items() if "calls" in stream]
    return Domain(
        key=key,
        name=entry["title"],
        streams=tuple(name for part in (key, *entry.get("includes", ())) for name in table[part]["streams"]),
        flag=flag.get("name", ""),
        help=flag.get("help", ""),
        flag_adds=tuple(flag.get("adds", ())),
        by_default=entry.get("by_default", False),
        keeps_default=entry.get("keeps_default", False),
        in_sys_trace=entry.get("in_sys_trace", False),
        job_keys=tuple(map(tuple, entry.get("job_keys", ()))),
        filtered_stream=calls[0] if "filters" in entry else "",
        preset_filters=tuple(
            PresetFilter(name, preset["help"], tuple(preset["leaves_out"]))
            for name, preset in entry.get("filters", {}).items()
        ),
    )


@functools.cache
def domains() -> dict[str, Domain]:
    table = section("domains")
    return {key: _domain(key, table) for key in table}
