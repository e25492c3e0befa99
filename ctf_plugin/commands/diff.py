"""`ctf-plugin diff`."""

import argparse
import json
import re
import sys
from pathlib import Path

from ctf_plugin.commands.arguments import row_count
from ctf_plugin.messages import say
from ctf_plugin.reporting.diffing import text
from ctf_plugin.reporting.diffing.comparison import compare, regressions
from ctf_plugin.reporting.diffing.measures import MeasuredRun
from ctf_plugin.reporting.screen import DEFAULT_TOP
from ctf_plugin.text import print_lines


def _percentage(typed: str) -> float:
    if not (match := re.fullmatch(r"(\d+\.?\d*|\.\d+) ?%", typed.strip())):
        raise argparse.ArgumentTypeError(f"`{typed}` is not a percentage such as 5%")
    return float(match[1]) / 100


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("before", type=Path, metavar="A", help="the trace of the earlier run")
    add("after", type=Path, metavar="B", help="the trace of the later run")
    add("--top", type=row_count, default=DEFAULT_TOP, metavar="N", help="rows of each table (default 10)")
    add("--json", action="store_true", help="print every name, changed or not")
    add(
        "--fail-above",
        type=_percentage,
        metavar="PERCENT",
        help="exit with 1 if a step, or its GPU work, takes this much longer in B, such as 5%%",
    )


def run(args: argparse.Namespace) -> int:
    comparison = compare(MeasuredRun(args.before), MeasuredRun(args.after))
    failed = [] if args.fail_above is None else regressions(comparison, args.fail_above)
    if args.json:
        json.dump(comparison | {"failed": failed}, sys.stdout, indent=1)
        print(flush=True)
    else:
        print_lines(text.render(comparison, args.top))
    for key in failed:
        say(f"above the limit of {100 * args.fail_above:g}%. {text.sentence(comparison, key)}")
    return int(bool(failed))
