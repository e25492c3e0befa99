"""Reads the trace's schema from barectf_config/."""

import functools
from typing import Any

import yaml

from ctf_plugin.format.model import PLAIN_SCALARS, Event, Field, Kind, Scalar, Stream
from ctf_plugin.sources import BARECTF_CONFIG


def read_yaml(name: str) -> dict[str, Any]:
    return dict(yaml.safe_load((BARECTF_CONFIG / name).read_text(encoding="utf-8")))


@functools.cache
def _section(key: str) -> dict[str, Any]:
    # trace.yaml comes first, so that its streams keep their numbers whatever is added.
    names = sorted(
        (path.name for path in BARECTF_CONFIG.glob("*trace.yaml")), key=lambda name: (len(name), name)
    )
    return {name: value for file in names for name, value in read_yaml(file).get(key, {}).items()}


def enumerations() -> dict[str, Scalar]:
    return {
        name: Scalar(Kind.UNSIGNED, 1, tuple((label, value) for value, label in enumerate(labels)))
        for name, labels in _section("enumerations").items()
    }


@functools.cache
def streams() -> dict[str, Stream]:
    """Every type of stream, in the order of their ids."""
    types = PLAIN_SCALARS | enumerations()

    def fields(members: dict[str, str]) -> tuple[Field, ...]:
        return tuple(Field(name, types[type_name]) for name, type_name in members.items())

    return {
        name: Stream(
            name,
            fields(stream.get("context", {})),
            tuple(Event(event, fields(payload)) for event, payload in stream.get("events", {}).items()),
            tuple(stream["calls"]) if "calls" in stream else None,
        )
        for name, stream in _section("streams").items()
    }
