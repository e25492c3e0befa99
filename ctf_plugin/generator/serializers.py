"""Has barectf generate the C that serialises events."""

import re
import warnings
from collections.abc import Iterable
from typing import Any

from ctf_plugin.format.model import Field, Scalar, ScalarKind, Stream

with warnings.catch_warnings():
    warnings.simplefilter("ignore")  # It imports pkg_resources.
    import barectf


def _field_type(scalar: Scalar) -> Any:
    if scalar.kind is ScalarKind.STRING:
        return barectf.StringFieldType()
    # Only the bits matter here. barectf would pass a byte-aligned real through an integer, and round it.
    return barectf.UnsignedIntegerFieldType(scalar.size * 8)


def _structure(fields: Iterable[Field]) -> Any:
    members = {field.name: barectf.StructureFieldTypeMember(_field_type(field.type)) for field in fields}
    return barectf.StructureFieldType(8, members) if members else None


def configuration(streams: Iterable[Stream]) -> Any:
    clock = barectf.ClockType("rocm")
    header = barectf.DataStreamTypeEventRecordFeatures(
        barectf.UnsignedIntegerFieldType(16), barectf.UnsignedIntegerFieldType(64)
    )
    stream_types = {
        barectf.DataStreamType(
            stream.name,
            {
                barectf.EventRecordType(
                    event.name, None, _structure(event.context), _structure(event.payload)
                )
                for event in stream.events
            },
            clock,
            barectf.DataStreamTypeFeatures(event_record_features=header),
            event_record_common_context_field_type=_structure(stream.context),
        )
        for stream in streams
    }
    code = barectf.ConfigurationCodeGenerationOptions(
        clock_type_c_types=barectf.ClockTypeCTypes({clock: "uint64_t"})
    )
    trace = barectf.Trace(barectf.TraceType(barectf.ByteOrder.LITTLE_ENDIAN, stream_types))
    return barectf.Configuration(trace, barectf.ConfigurationOptions(code))


def serializers(streams: Iterable[Stream]) -> str:
    """barectf's header and source as one text whose functions are static, so that they inline away."""
    generator = barectf.CodeGenerator(configuration(streams))
    files = [*reversed(generator.generate_c_headers()), *generator.generate_c_sources()]
    code = re.sub(r'^#include "barectf.*$', "", "\n".join(file.contents for file in files), flags=re.M)
    code = re.sub(r"^(?=[a-z][\w ]* \*?barectf_\w+\()", "static inline ", code, flags=re.M)
    # The flags are volatile for the sake of interrupt handlers. Our contexts live on the stack.
    return code.replace("volatile ", "")
