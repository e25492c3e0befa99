"""One module per command, each with `add_arguments(parser)` and `run(args) -> exit status`.

What several of them take is in arguments.py.
"""

SUMMARIES = {
    "record": "run a program and write its trace",
    "pause": "stop recording in a running program",
    "resume": "start recording again",
    "check": "say whether a trace is whole, or repair a damaged copy",
    "why": "say why a job hung or died",
    "report": "say why a run is slow, and sum up its kernels, calls, copies and counters",
    "diff": "say what changed between two runs",
    "query": "run SQL over a trace's kernels, calls and other tables",
    "export": "write a trace as Chrome JSON, Perfetto, PNG or Parquet",
    "cut": "copy a window of a trace into a small trace of its own",
    "symbols": "store the functions and lines of a trace's native frames in it",
    "convert": "turn the output of PyTorch's or AMD's profilers into a trace",
    "capture": "pick one kernel and collect its thread trace or counters",
    "memory-trace": "map the matrix elements that one workgroup touches",
    "build": "build the shims for this machine's ROCm",
    "doctor": "say what was found and what can be traced",
}
