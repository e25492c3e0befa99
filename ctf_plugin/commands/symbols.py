"""`ctf-plugin symbols`"""

import argparse

from ctf_plugin.commands.arguments import add_trace_argument
from ctf_plugin.messages import UserError, say
from ctf_plugin.reading import find_folders
from ctf_plugin.reading.stacks.definitions import has_stacks, read_definitions
from ctf_plugin.reading.stacks.symbols import SymbolTable
from ctf_plugin.text import counted


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_trace_argument(parser)
    parser.add_argument(
        "-q", "--quiet", action="store_true", help="speak only of binaries that gave no symbols"
    )


def run(args: argparse.Namespace) -> int:
    folders = list(filter(has_stacks, find_folders(args.directory)))
    if not folders:
        raise UserError(f"{args.directory} has no stacks: record with --stacks")
    stored = 0
    failures: dict[str, list[str]] = {}  # By reason.
    for folder in folders:
        table = SymbolTable(folder)
        stored += table.store(read_definitions(folder).addresses())
        for binary, reason in table.failures.items():
            failures.setdefault(reason, []).append(binary.path)
    for reason, paths in failures.items():
        first, *others = sorted(set(paths))
        say(f"no symbols for {first}{f' and {len(others)} more' if others else ''}: {reason}")
    if not args.quiet:
        say(f"stored {counted(stored, 'new symbol')}")
    return 0
