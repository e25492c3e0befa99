"""The command-line options that limit a command to part of a trace."""

import argparse
import re
from collections.abc import Iterable
from decimal import Decimal

from ctf_plugin.messages import UserError
from ctf_plugin.reading.trace import Trace

_NANOSECONDS = {"ns": 1, "us": 10**3, "µs": 10**3, "μs": 10**3, "ms": 10**6, "s": 10**9, "min": 60 * 10**9}
_LONGEST_TIME = 10**18
_HIGHEST_RANK = 10**6


def _time(text: str) -> int:
    match = re.fullmatch(r"(\d+\.?\d*|\.\d+) *(\D*)", text.strip().lower())
    if not match or not (match[2] in _NANOSECONDS or match[0] == "0"):
        raise argparse.ArgumentTypeError(f"{text!r} is not a time with a unit, such as 1.5s, 200ms or 30us")
    return min(int(Decimal(match[1]) * _NANOSECONDS.get(match[2], 0)), _LONGEST_TIME)


def _ranks(text: str) -> list[int]:
    ranks: list[int] = []
    for part in text.split(","):
        match = re.fullmatch(r"(\d{1,9})(?:-(\d{1,9}))?", part.strip())
        if not match or not int(match[1]) <= int(match[2] or match[1]) <= _HIGHEST_RANK:
            raise argparse.ArgumentTypeError(f"{text!r} is not a list of ranks such as 0,4-7")
        ranks += range(int(match[1]), int(match[2] or match[1]) + 1)
    return ranks


def add_selection_arguments(parser: argparse.ArgumentParser) -> argparse._ArgumentGroup:
    group = parser.add_argument_group("part of the trace")
    times = "such as 1.5s or 200ms, counted from the start of the trace"
    group.add_argument("--from", dest="since", type=_time, metavar="TIME", help=f"from this time, {times}")
    group.add_argument("--to", dest="until", type=_time, metavar="TIME", help="up to this time")
    group.add_argument(
        "--rank",
        dest="ranks",
        type=_ranks,
        action="extend",
        metavar="LIST",
        help="these ranks, such as 0,4-7",
    )
    return group


def open_selection(
    args: argparse.Namespace, *, domains: Iterable[str] | None = None, arguments: bool = False
) -> Trace:
    """Open `args.directory`, limited as the options say."""
    if args.until is not None and args.until <= (args.since or 0):
        raise UserError("--to must be later than --from")
    trace = Trace(args.directory, domains=domains, ranks=args.ranks, arguments=arguments)
    trace.since = None if args.since is None else trace.start + args.since
    trace.until = None if args.until is None else trace.start + args.until
    if args.ranks and not trace.processes():
        known = sorted({process.rank for process in Trace(args.directory).processes()} - {-1})
        found = f"its ranks run from {known[0]} to {known[-1]}" if known else "its processes have no ranks"
        raise UserError(f"{args.directory} has no such rank: {found}")
    return trace
