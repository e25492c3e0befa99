"""How many bytes HIP copied in each direction. Usage: bytes_copied.py DIR"""

import sys
from collections import Counter

import bt2

copies = Counter()
copied = Counter()

for message in bt2.TraceCollectionMessageIterator(sys.argv[1]):
    if isinstance(message, bt2._EventMessageConst) and message.event.name == "hip_op_begin":
        event = message.event
        if "copy" in event["op"].labels:
            direction = event["kind"].labels[0]
            copies[direction] += 1
            copied[direction] += int(event["bytes"])

print(f"{'copies':>9} {'bytes':>15}  direction")
for direction, size in copied.most_common():
    print(f"{copies[direction]:>9} {size:>15}  {direction}")
