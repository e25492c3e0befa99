"""How many bytes HIP copied in each direction. Usage: bytes_copied.py DIR"""

import sys
from collections import Counter

import bt2

asked_for = {}
copies = Counter()
copied = Counter()

for message in bt2.TraceCollectionMessageIterator(sys.argv[1]):
    if not isinstance(message, bt2._EventMessageConst):
        continue
    event = message.event
    is_call = event.name.startswith("hipMem") and "sizeBytes" in (event.payload_field or ())
    if not is_call and not (event.name == "hip_op_begin" and "copy" in event["op"].labels):
        continue
    # A correlation id is unique within a process, and a pid within a trace folder.
    call = (event.stream.trace.addr, int(event["pid"]), int(event["correlation_id"]))
    if is_call:
        asked_for[call] = int(event["sizeBytes"])
    else:
        direction, size_of_call = event["kind"].labels[0], asked_for.pop(call, 0)
        copies[direction] += 1
        copied[direction] += int(event["bytes"]) or size_of_call  # HIP 5.2 leaves `bytes` at 0.

print(f"{'copies':>9} {'bytes':>15}  direction")
for direction, size in copied.most_common():
    print(f"{copies[direction]:>9} {size:>15}  {direction}")
