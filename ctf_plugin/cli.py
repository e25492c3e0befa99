"""The `ctf-plugin` command."""

import argparse
import importlib
import os
import signal
import sys
from collections.abc import Callable, Sequence
from typing import NoReturn

from ctf_plugin import standard_streams
from ctf_plugin.commands import SUMMARIES
from ctf_plugin.failures import one_line
from ctf_plugin.messages import UserError, say
from ctf_plugin.version import __version__

# The others may start a program of the user's, which is to get the environment as it was.
_ONLY_READ_FILES = ("report", "diff", "check", "export", "convert")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message} (see `{self.prog} --help`)")


def _parse(argv: Sequence[str]) -> argparse.Namespace:
    parser = _Parser(prog="ctf-plugin", description="Trace AMD ROCm programs in CTF, and read the traces.")
    parser.add_argument("--version", action="version", version=f"ctf-plugin {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, summary in SUMMARIES.items():
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        # Only the chosen command is imported, so that `record` starts quickly.
        if argv and argv[0] == name:
            module = importlib.import_module(f"ctf_plugin.commands.{name.replace('-', '_')}")
            module.add_arguments(command)
            command.set_defaults(run=module.run)
    return parser.parse_args(argv)


def _run_and_flush(command: Callable[[], int]) -> int:
    try:
        status = command()
    except SystemExit as ending:  # As after --help.
        if ending.code:
            raise
        status = 0
    sys.stdout.flush()
    return status


def guarded(command: Callable[[], int]) -> int:
    """Run a command to its exit status. No condition of the machine gives a traceback."""
    standard_streams.hold_closed_descriptors()
    try:
        return _run_and_flush(command)
    except BrokenPipeError:  # The reader left, as `head` does.
        return 128 + signal.SIGPIPE
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except Exception as error:
        if (line := one_line(error)) is None:
            raise
        say(line, keep_lines=isinstance(error, UserError) and error.quotes_output)
        return error.status if isinstance(error, UserError) else 1
    finally:
        standard_streams.drop_unwritable_output()


def run_command(argv: Sequence[str]) -> int:
    if argv and argv[0] in _ONLY_READ_FILES:
        # numpy starts a thread for each core, for algebra that we never do, and interrupts us if it cannot.
        os.environ["OPENBLAS_NUM_THREADS"] = "1"
    args = _parse(argv)
    return int(args.run(args))


def main(argv: Sequence[str] | None = None) -> int:
    return guarded(lambda: run_command(sys.argv[1:] if argv is None else argv))
