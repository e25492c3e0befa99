"""Compares a run's trace with the log of the stand-in driver, which owes nothing to the tracer."""

from support.traces import paired

_ROUNDING = 2  # The runtime converts the driver's ticks through floating point.


def hip_kernels_of_log(run):
    """Checks that HIP's operations are just what the driver ran. Gives each kernel's (begin, dispatch)."""
    log = _Log(run)
    kernels = []
    for begin, end in paired(run.events("hip_op_begin", "hip_op_end"), "hip_op", "op_id"):
        if begin["op"] == "dispatch":
            kernels.append((begin, log.take_kernel(begin, end)))
        elif begin["op"] == "copy":
            log.take_copy(begin, end)
    log.check_nothing_is_left()
    return kernels


def kernel_events_of_log(run):
    """The same for kernel events."""
    log = _Log(run)
    events = run.events("kernel_event_begin", "kernel_event_end")
    kernels = [(b, log.take_kernel(b, e)) for b, e in paired(events, "kernel_event", "dispatch_id")]
    for begin, dispatch in kernels:
        assert (begin["grid_x"], begin["workgroup_x"]) == (dispatch.grid_x, dispatch.workgroup_x)
    log.check_nothing_is_left()
    return kernels


class _Log:
    def __init__(self, run):
        self._left = set(run.program_dispatches)
        self._by_start, self._next_on_queue, latest = {}, {}, {}
        for dispatch in sorted(self._left, key=lambda dispatch: dispatch.start):
            self._by_start.setdefault((dispatch.pid, dispatch.start), []).append(dispatch)
            self._next_on_queue[latest.get((dispatch.pid, dispatch.queue))] = dispatch
            latest[dispatch.pid, dispatch.queue] = dispatch

    def take_kernel(self, begin, end):
        same = [dispatch for dispatch in self._begun_at(begin) if abs(dispatch.end - end.time) <= _ROUNDING]
        assert same, f"the driver ran no kernel from {begin.time} to {end.time}: {begin.fields}"
        assert begin["agent_id"] == same[0].gpu
        self._left.remove(same[0])
        return same[0]

    def take_copy(self, begin, end):
        """HIP copies and fills with no kernel, with one, or with several in a row."""
        dispatch = next(iter(self._begun_at(begin)), None)
        while dispatch and dispatch.end <= end.time + _ROUNDING:
            self._left.discard(dispatch)
            dispatch = self._next_on_queue.get(dispatch)

    def check_nothing_is_left(self):
        assert not self._left, f"the trace lacks {len(self._left)} kernels, such as {min(self._left)}"

    def _begun_at(self, begin):
        starts = range(begin.time - _ROUNDING, begin.time + _ROUNDING + 1)
        near = [dispatch for start in starts for dispatch in self._by_start.get((begin["pid"], start), ())]
        return [dispatch for dispatch in near if dispatch in self._left]
