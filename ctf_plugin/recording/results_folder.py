"""The folder of a command that runs `record` for the user, as `capture` and the self-test do."""

from pathlib import Path

from ctf_plugin.messages import UserError
from ctf_plugin.output import check_outside_traces, new_folder
from ctf_plugin.recording.cluster import first_placeholder


def new_results_folder(wanted: Path) -> Path:
    """Make it, or the next free `wanted_N`, and the folders above it."""
    if placeholder := first_placeholder(str(wanted)):
        raise UserError(
            f"cannot write in {wanted.parent}: only `record` takes a placeholder such as {placeholder}"
        )
    wanted.parent.mkdir(parents=True, exist_ok=True)
    check_outside_traces(wanted)
    return new_folder(wanted)
