"""The typed model of events and APIs from which all C and all metadata is generated."""

import enum
from dataclasses import dataclass


class Kind(enum.Enum):
    UNSIGNED = "u"
    SIGNED = "i"
    REAL = "f"
    ADDRESS = "address"
    STRING = "string"


@dataclass(frozen=True)
class Scalar:
    kind: Kind
    size: int = 8
    labels: tuple[tuple[str, int], ...] = ()

    @property
    def name(self) -> str:
        return (
            self.kind.value
            if self.kind in (Kind.ADDRESS, Kind.STRING)
            else f"{self.kind.value}{self.size * 8}"
        )

    @property
    def c_type(self) -> str:
        if self.kind is Kind.STRING:
            return "const char *"
        if self.kind is Kind.REAL:
            return "float" if self.size == 4 else "double"
        return f"{'' if self.kind is Kind.SIGNED else 'u'}int{self.size * 8}_t"


ADDRESS = Scalar(Kind.ADDRESS)
STRING = Scalar(Kind.STRING)
PLAIN_SCALARS = {
    scalar.name: scalar
    for scalar in (
        *(Scalar(kind, size) for kind in (Kind.UNSIGNED, Kind.SIGNED) for size in (1, 2, 4, 8)),
        Scalar(Kind.REAL, 4),
        Scalar(Kind.REAL, 8),
        ADDRESS,
        STRING,
    )
}


@dataclass(frozen=True)
class Field:
    name: str
    type: Scalar


@dataclass(frozen=True)
class Event:
    name: str
    payload: tuple[Field, ...]
    context: tuple[Field, ...] = ()


@dataclass(frozen=True)
class Stream:
    name: str
    context: tuple[Field, ...]
    events: tuple[Event, ...]
    call_patterns: tuple[str, str] | None = None


@dataclass(frozen=True)
class Argument(Field):
    """A value `offset` bytes into a call's argument block, or into what a pointer there points to."""

    offset: int
    pointer_offset: int | None = None


@dataclass(frozen=True)
class Function:
    name: str
    id: int
    inputs: tuple[Argument, ...]
    outputs: tuple[Argument, ...] = ()
    result: Field | None = None
    # Whether its argument block is the same in every major release.
    portable: bool = True
