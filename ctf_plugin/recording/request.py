"""What the user asks to have recorded."""

import argparse
from dataclasses import dataclass, field

from ctf_plugin import quantities
from ctf_plugin.messages import UserError
from ctf_plugin.recording.collection import KernelFilter, ThreadTrace
from ctf_plugin.recording.counter_flag import CounterSet


@dataclass(frozen=True)
class Domain:
    name: str
    streams: tuple[str, ...]


HIP = Domain("HIP", ("hip_api", "hip_activity"))
HSA = Domain("HSA", ("hsa_api", "hsa_activity"))
COPIES = Domain("copies", ("hsa_activity",))
KERNELS = Domain("kernel events", ("kernel_events",))
KFD = Domain("KFD", ("kfd_api",))
ROCTX = Domain("rocTX", ("roctx",))

DOMAIN_FLAGS = {
    "--hip-trace": ("HIP calls and the GPU work that they start", (HIP,)),
    "--hsa-trace": ("HSA calls and copies, and kernel events", (HSA, KERNELS)),
    "--kernel-trace": ("kernel events, with grids and registers", (KERNELS,)),
    "--kfd-trace": ("calls to the kernel driver", (KFD,)),
    "--roctx-trace": ("rocTX marks and ranges", (ROCTX,)),
    "--sys-trace": ("HIP, HSA, kernel events and rocTX", (HIP, HSA, KERNELS, ROCTX)),
}
DEFAULT_DOMAINS = (HIP, ROCTX)
BACKENDS = ("auto", "runtime", "roctracer", "sdk")
_FILTERED_APIS = {"hip": HIP, "hsa": HSA, "kfd": KFD}
_HSA_POLLING = ["hsa_signal_load_", "hsa_queue_load_", "hsa_system_get_info"]


@dataclass(frozen=True)
class Request:
    program: list[str]
    directory: str
    domains: tuple[Domain, ...] = ()  # None named means the default ones.
    arguments: str = "typed"
    include: dict[str, list[str]] = field(default_factory=dict)  # By stream.
    exclude: dict[str, list[str]] = field(default_factory=dict)
    starts_paused: bool = False
    period: quantities.Period | None = None
    flush_interval: int | None = None
    basenames: bool = False
    max_size: int = 0
    ranks: tuple[range, ...] = ()
    null_gpu: bool = False
    stats: bool = False
    backend: str = "auto"
    counters: tuple[str, ...] = ()  # One hardware pass.
    thread_trace: ThreadTrace | None = None
    kernel_filter: KernelFilter = field(default_factory=KernelFilter)

    @property
    def looks_inside_kernels(self) -> bool:
        return bool(self.counters or self.thread_trace)

    @property
    def traced_domains(self) -> tuple[Domain, ...]:
        domains = self.domains or DEFAULT_DOMAINS
        return (*domains, KERNELS) if self.looks_inside_kernels and KERNELS not in domains else domains

    @property
    def streams(self) -> list[str]:
        return [stream for domain in self.traced_domains for stream in domain.streams]


def _add_job_arguments(parser: argparse.ArgumentParser) -> None:
    """ctf_plugin.jobs reads these."""
    add = parser.add_argument_group("counters and job files").add_argument
    add("--pmc", action=CounterSet, help="the counters to collect; each --pmc is one run of the program")
    add("-i", "--input", metavar="FILE", help="rocprof's input.txt, or rocprofv3's YAML or JSON")
    add("--kernel-include-regex", metavar="REGEX", help="counters only for kernels whose names match")
    add("--kernel-exclude-regex", metavar="REGEX", help="no counters for kernels whose names match")
    add("--kernel-iteration-range", metavar="1,4-7", help="counters only for these launches of each kernel")
    add("--pass", dest="only_pass", type=int, metavar="N", help="of several runs, make only this one")
    add("-L", "--list-avail", action="store_true", help="list the counters of this machine's GPUs")
    parser.set_defaults(program_start=[])


def has_jobs(args: argparse.Namespace) -> bool:
    filters = args.kernel_include_regex, args.kernel_exclude_regex, args.kernel_iteration_range
    return bool(args.pmc) or any(value is not None for value in (args.input, args.only_pass, *filters))


def add_request_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-d",
        "--output-directory",
        metavar="DIR",
        help="where to write; may hold %%hostname%%, %%pid%% and %%rank%%",
    )
    parser.add_argument("--stats", action="store_true", help="print a report afterwards")
    parser.add_argument("--null-gpu", action="store_true", help="run on the stand-in driver, without a GPU")
    parser.add_argument(
        "--backend", choices=BACKENDS, default="auto", help="what collects the records (default: auto)"
    )

    domains = parser.add_argument_group("what to trace (HIP and rocTX if none is named)")
    for flag, (summary, implied) in DOMAIN_FLAGS.items():
        domains.add_argument(flag, dest="domains", action="append_const", const=implied, help=summary)
    domains.add_argument(
        "--args",
        choices=("typed", "text", "none"),
        default="typed",
        help="how to record arguments (default: typed)",
    )
    domains.add_argument(
        "--basenames", choices=("on", "off"), help="cut kernel names down to the function's name"
    )

    _add_job_arguments(parser)

    less = parser.add_argument_group("less data")
    for api, domain in _FILTERED_APIS.items():
        for suffix, summary in ("", "only"), ("-out", "no"):
            less.add_argument(
                f"--{api}-filter{suffix}",
                type=quantities.substrings,
                action="extend",
                default=[],
                metavar="A,B",
                help=f"{summary} {domain.name} calls whose names contain one of these",
            )
    less.add_argument(
        "--hsa-no-polling", action="store_true", help="no reads of signals, queue indices or the time"
    )
    less.add_argument("--trace-start", choices=("on", "off"), help="off: wait for `ctf-plugin resume`")
    less.add_argument(
        "--trace-period",
        type=quantities.period,
        metavar="DELAY:LENGTH:RATE",
        help="after DELAY, record for LENGTH once every RATE (such as 1s:100ms:2s)",
    )
    less.add_argument(
        "--flush-rate",
        type=quantities.interval,
        metavar="TIME",
        help="how often GPU records are written (default: 50ms)",
    )
    less.add_argument(
        "--max-size", type=quantities.size, default=0, metavar="SIZE", help="stop writing at this size"
    )
    less.add_argument(
        "--ranks", "--rank", type=quantities.ranks, default=(), metavar="0,4-7", help="trace only these ranks"
    )
    parser.add_argument("program", nargs=argparse.REMAINDER, metavar="PROGRAM [ARG...]")


def request_from(args: argparse.Namespace) -> Request:
    words = args.program_start + args.program
    program = words[1:] if words[:1] == ["--"] else words
    if not args.output_directory and args.input is None:
        raise UserError("no output folder: name one with -d DIR")
    if not program and args.pmc:
        raise UserError(
            f"no program to run: `{args.pmc[-1][-1]}` was read as a counter; put -- before the program"
        )
    if not program:
        raise UserError("no program to run: name it after the options")
    return Request(
        program=program,
        directory=args.output_directory or "",
        domains=tuple(dict.fromkeys(domain for implied in args.domains or () for domain in implied)),
        arguments=args.args,
        include={f"{api}_api": getattr(args, f"{api}_filter") for api in _FILTERED_APIS},
        exclude={
            f"{api}_api": getattr(args, f"{api}_filter_out")
            + (_HSA_POLLING if args.hsa_no_polling and api == "hsa" else [])
            for api in _FILTERED_APIS
        },
        starts_paused=args.trace_start == "off",
        period=args.trace_period,
        flush_interval=args.flush_rate,
        basenames=args.basenames == "on",
        max_size=args.max_size,
        ranks=args.ranks,
        null_gpu=args.null_gpu,
        stats=args.stats,
        backend=args.backend,
    )


def idle_filters(request: Request) -> list[str]:
    """The APIs that have a filter but are not traced."""
    return [
        api
        for api, domain in _FILTERED_APIS.items()
        if (request.include.get(f"{api}_api") or request.exclude.get(f"{api}_api"))
        and domain not in request.traced_domains
    ]
