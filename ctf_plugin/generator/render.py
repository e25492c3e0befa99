"""Fills the C templates in tool_shims/templates."""

import dataclasses
import functools
import json
from collections.abc import Sequence
from typing import Any

import jinja2

from ctf_plugin.format import schema
from ctf_plugin.format.model import PLAIN_SCALARS, STRING, EventType, Field, Function, ScalarKind
from ctf_plugin.generator import tsdl
from ctf_plugin.generator.serializers import serializers
from ctf_plugin.sources import TOOL_SHIMS
from ctf_plugin.version import FORMAT_VERSION, __version__

# Trace Compass labels a launch's kernel from this context field, and only on this function.
NAMED_LAUNCH = "hipLaunchKernel"
_LAUNCH_CONTEXT = (Field("kernel_name", STRING),)
_TEXT = (Field("args", STRING),)

# The events of a function whose arguments are not typed fields.
_UNTYPED_EVENTS = (
    EventType("bare_begin", ()),
    EventType("text_begin", _TEXT),
    EventType("bare_launch_begin", (), _LAUNCH_CONTEXT),
    EventType("text_launch_begin", _TEXT, _LAUNCH_CONTEXT),
    EventType("bare_end", ()),
    EventType("result_end", (Field("result", PLAIN_SCALARS["i64"]),)),
)


@functools.cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(TOOL_SHIMS),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["c_string"] = json.dumps
    environment.globals.update(Kind=ScalarKind, tsdl=tsdl)
    return environment


def render(template: str, **values: Any) -> str:
    return _templates().get_template(template).render(**values)


def render_schema() -> dict[str, str]:
    """The writers and declarations of everything that needs no ROCm header, by file name."""
    streams = list(schema.streams().values())
    untyped = dataclasses.replace(schema.streams()["hip_api"], events=_UNTYPED_EVENTS)
    values = {"streams": streams, "enumerations": schema.enumerations(), "untyped": untyped}
    types = tsdl.aliases([*PLAIN_SCALARS.values(), *schema.enumerations().values()])
    return {
        "ctf_schema.h": render("templates/ctf_schema.h.j2", **values),
        "ctf_schema.c": render(
            "templates/ctf_schema.c.j2",
            **values,
            serializers=serializers([untyped, *(stream for stream in streams if stream.events)]),
            metadata_head=render(
                "templates/metadata_head.tsdl.j2", types=types, format=FORMAT_VERSION, version=__version__
            ),
            metadata_streams=render("templates/metadata_streams.tsdl.j2", streams=streams),
        ),
    }


def render_calls(name: str, stream_name: str, functions: Sequence[Function]) -> str:
    """C that defines `struct ctf_api <name>`: each function's writers, declarations and string converter."""
    shapes: dict[tuple[str, EventType], EventType] = {}

    def shape(side: str, payload: tuple[Field, ...], context: tuple[Field, ...] = ()) -> EventType:
        """Functions with the same fields at the same offsets share one writer."""
        key = side, EventType("", payload, context)
        return shapes.setdefault(key, EventType(f"{side}_{len(shapes)}", payload, context))

    rows = []
    for function in functions:
        result = (function.result,) if function.result else ()
        begin = shape("begin", function.inputs, _LAUNCH_CONTEXT if function.name == NAMED_LAUNCH else ())
        rows.append((function, begin, shape("end", function.outputs + result), shape("end", result)))
    stream = dataclasses.replace(schema.streams()[stream_name], events=tuple(shapes.values()))
    enumerations = dict.fromkeys(
        field.type for event in stream.events for field in event.payload if field.type.labels
    )
    return render(
        "templates/calls.c.j2",
        name=name,
        stream=stream,
        rows=rows,
        enumerations=enumerations,
        serializers=serializers([stream]) if functions else "",
    )
