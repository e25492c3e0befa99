"""`ctf-plugin export`."""

import argparse
import gc
from pathlib import Path

from ctf_plugin.exporting import TRACE_COMPASS_XML
from ctf_plugin.exporting.selection import Selection
from ctf_plugin.exporting.track_export import export_tracks
from ctf_plugin.messages import UserError, say
from ctf_plugin.output import whole_file
from ctf_plugin.reading.options import add_selection_arguments, open_selection


def _json(selection: Selection, path: Path) -> None:
    from ctf_plugin.exporting import chrome

    export_tracks(chrome.write, selection, path)


def _pftrace(selection: Selection, path: Path) -> None:
    from ctf_plugin.exporting import pftrace

    export_tracks(pftrace.write, selection, path)


def _png(selection: Selection, path: Path) -> None:
    from ctf_plugin.exporting.picture import export_picture

    export_picture(selection, path)


_FORMATS = {".json": _json, ".pftrace": _pftrace, ".png": _png}


class _PrintXmlPath(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        print(TRACE_COMPASS_XML)
        parser.exit()


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("directory", metavar="DIR", type=Path, help="a trace, or a folder of traces")
    add("-o", "--output", metavar="FILE", type=Path, required=True, help="a .json, .pftrace or .png file")
    add("-f", "--force", action="store_true", help="replace FILE if it exists")
    add("--group-by", choices=("process", "domain"), default="process", help="default: process")
    add(
        "--trace-compass-xml", action=_PrintXmlPath, nargs=0, help="print where the XML analysis is, and exit"
    )
    add = parser.add_argument_group("for .json and .pftrace").add_argument
    add("--label-launches", action="store_true", help="add the kernel's name to the call that launched it")
    add("--arguments", action="store_true", help="attach each call's arguments")
    add("--instructions", action="store_true", help="draw every instruction of a thread trace")
    add_selection_arguments(parser)


def run(args: argparse.Namespace) -> int:
    export = _FORMATS.get(args.output.suffix.lower())
    if export is None:
        raise UserError(f"cannot tell the format of {args.output}: end its name in .json, .pftrace or .png")
    for option in ("label_launches", "arguments", "instructions"):
        if export is _png and getattr(args, option):
            raise UserError(f"--{option.replace('_', '-')} is for .json and .pftrace, not for a picture")
    trace = open_selection(args, arguments=args.arguments)
    selection = Selection(
        trace, args.since, args.until, args.group_by == "domain", args.label_launches, args.instructions
    )
    gc.set_threshold(100_000)  # Spans make no cycles, and looking for some took a third of the time.
    with whole_file(args.output, replace=args.force) as partial:
        export(selection, partial)
    for warning in selection.warnings():
        say(warning)
    say(f"wrote {args.output}")
    return 0
