"""Durations, sizes and lists of ranks, as they are typed on the command line."""

import re
from argparse import ArgumentTypeError
from dataclasses import dataclass

# rocprof's units: `m` is minutes.
_NANOSECONDS = {"us": 10**3, "ms": 10**6, "s": 10**9, "m": 60 * 10**9}
_BYTES = {"": 1, "k": 2**10, "m": 2**20, "g": 2**30, "t": 2**40}
_NUMBER = r"(\d{1,15}(?:\.\d+)?)"
_LARGEST = 2**62
MIN_SIZE = 2**20


@dataclass(frozen=True)
class Period:
    delay: int
    length: int
    rate: int


def duration(text: str) -> int:
    """In nanoseconds."""
    match = re.fullmatch(_NUMBER + "(us|ms|s|m)", text.strip())
    if not match and text.strip() != "0":
        raise ArgumentTypeError(f"`{text}` is not a time such as 10us, 500ms, 2s or 1m")
    return min(round(float(match[1]) * _NANOSECONDS[match[2]]), _LARGEST) if match else 0


def interval(text: str) -> int:
    if (nanoseconds := duration(text)) == 0:
        raise ArgumentTypeError("it must be longer than 0")
    return nanoseconds


def period(text: str) -> Period:
    if text.count(":") != 2:
        raise ArgumentTypeError(f"`{text}` is not delay:length:rate, such as 1s:100ms:2s")
    result = Period(*map(duration, text.split(":")))
    if not 0 < result.length <= result.rate:
        raise ArgumentTypeError(f"in `{text}` the length must be above 0 and no more than the rate")
    return result


def size(text: str) -> int:
    match = re.fullmatch(_NUMBER + r" ?([kmgt]?)(?:i?b)?", text.strip().lower())
    if not match:
        raise ArgumentTypeError(f"`{text}` is not a size such as 500M or 2G")
    if (count := round(float(match[1]) * _BYTES[match[2]])) < MIN_SIZE:
        raise ArgumentTypeError(f"`{text}` is below the least size, 1M")
    return min(count, _LARGEST)


def ranks(text: str) -> tuple[range, ...]:
    matches = [re.fullmatch(r"(\d{1,9})(?:-(\d{1,9}))?", item.strip()) for item in text.split(",")]
    spans = tuple(range(int(match[1]), int(match[2] or match[1]) + 1) for match in matches if match)
    if len(spans) < len(matches) or not all(spans):
        raise ArgumentTypeError(f"`{text}` is not a list of ranks such as 0,4-7")
    return spans


def substrings(text: str) -> list[str]:
    if not (items := [item.strip() for item in text.split(",") if item.strip()]):
        raise ArgumentTypeError("the list is empty")
    return items
