"""This launcher's place in a job of many."""

import os
import re
from pathlib import Path

from ctf_plugin.messages import UserError

NO_RANK = -1
# A variable is %env{NAME}%, $ENV{NAME} or %q{NAME}, as in rocprofv3.
_PLACEHOLDER = r"%([a-z]+)%|%(?:env|ENV)\{(\w+)\}%|(?:\$env|\$ENV|%q)\{(\w+)\}"


def expand_directory(pattern: str, rank: int) -> Path:
    values = {
        "hostname": os.uname().nodename.replace("/", "_"),
        "pid": str(os.getpid()),
        "rank": str(max(rank, 0)),
    }

    def value_of(match: re.Match[str]) -> str:
        if variable := match[2] or match[3]:
            return re.sub(r"[\t /]", "_", os.environ.get(variable, "").lstrip("\t /"))
        if match[1] not in values:
            raise UserError(
                f"-d has no placeholder {match[0]}; there are %hostname%, %pid%, %rank% and %env{{NAME}}%"
            )
        return values[match[1]]

    return Path(re.sub(_PLACEHOLDER, value_of, pattern))


def job_identity(rank: int, simulated: bool) -> str | None:
    """Equal for the launchers that may share a folder: ranks of one job, with one clock and set of pids."""
    if rank == NO_RANK:
        return None
    job = [os.environ.get(name) for name in ("PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid", "SLURM_STEP_ID")]
    namespaces = [Path("/proc/self/ns", kind) for kind in ("pid", "time")]
    return repr(
        [
            os.uname().nodename,
            Path("/proc/sys/kernel/random/boot_id").read_text(),
            [os.readlink(link) for link in namespaces if link.is_symlink()],
            os.environ.get("SLURM_JOB_ID"),
            job if any(job) else os.getppid(),
            simulated,
        ]
    )


def is_ranks_own_launcher(rank: int) -> bool:
    """Slurm also numbers batch scripts, and tasks that start ranks of their own through torchrun."""
    return rank != NO_RANK and any(
        name in os.environ for name in ("RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK")
    )


def check_directory(pattern: str) -> None:
    """Refuse a hopeless folder now, rather than after the shims have been built."""
    directory = expand_directory(pattern, NO_RANK).absolute()
    existing = next(folder for folder in (directory, *directory.parents) if os.path.lexists(folder))
    if not existing.is_dir():
        raise UserError(f"cannot write a trace in {pattern}: {existing} is not a folder")
    if not os.access(existing, os.W_OK | os.X_OK):
        raise UserError(f"cannot write a trace in {pattern}: {existing} is not writable")
