"""Words and figures that fit in a picture."""

import re

_UNITS = (("s", 10**9), ("ms", 10**6), ("µs", 10**3), ("ns", 1))


def time_unit(nanoseconds: float) -> tuple[str, int]:
    return next((unit for unit in _UNITS if nanoseconds >= unit[1]), _UNITS[-1])


def duration(nanoseconds: int) -> str:
    name, size = time_unit(nanoseconds)
    return f"{nanoseconds / size:.4g} {name}"


def counted(count: int, one: str, many: str = "") -> str:
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def fitted(text: str, width: int) -> str:
    """One printable line of at most `width` characters."""
    text = "".join(character if character.isprintable() else " " for character in text[: width + 1])
    return text if len(text) <= width else text[: width - 1] + "…"


def kernel_label(name: str) -> str:
    """Without the return type, namespaces and parameters, which would take all the room."""
    name = name.removeprefix("void ").removesuffix(".kd").replace("(anonymous namespace)::", "")
    return re.sub(r"\b\w+::|\([^()]*\)$", "", name[:1000]) or "unnamed kernel"
