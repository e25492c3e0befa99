"""How long each kernel waited between its launch and its start. Usage: launch_latency.py DIR"""

import sys
from collections import defaultdict
from statistics import median

import bt2

launched = {}
waits = defaultdict(list)

for message in bt2.TraceCollectionMessageIterator(sys.argv[1]):
    if not isinstance(message, bt2._EventMessageConst):
        continue
    event = message.event
    is_launch = "Launch" in event.name and event.name.endswith("Begin")
    if not is_launch and not (event.name == "hip_op_begin" and "dispatch" in event["op"].labels):
        continue
    time = message.default_clock_snapshot.ns_from_origin
    # A correlation id is unique within a process, and a pid within a trace folder.
    launch = (event.stream.trace.addr, int(event["pid"]), int(event["correlation_id"]))
    if is_launch:
        launched[launch] = time
    elif launch in launched:
        waits[str(event["kernel_name"])].append(time - launched[launch])

print(f"{'launches':>9} {'median us':>12} {'max us':>12}  kernel")
for name, times in sorted(waits.items()):
    print(f"{len(times):>9} {median(times) / 1000:>12.1f} {max(times) / 1000:>12.1f}  {name[:80]!r}")
