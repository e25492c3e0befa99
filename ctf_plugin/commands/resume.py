"""`ctf-plugin resume`"""

import argparse

from ctf_plugin.commands.pause import add_arguments
from ctf_plugin.recording.switch import set_recording

__all__ = ["add_arguments", "run"]


def run(args: argparse.Namespace) -> int:
    return set_recording(args.directory, on=True)
