"""What Trace Compass needs of a trace, on real recordings. It breaks silently, where babeltrace2 does not."""

import re
import time
from collections import Counter, defaultdict
from itertools import pairwise
from pathlib import Path
from xml.etree import ElementTree

import bt2
import pytest

from ctf_plugin.exporting import TRACE_COMPASS_XML
from support.events import read_environment, read_events
from support.recording import Recorder

pytestmark = pytest.mark.rocm

ROUNDS = 5
CALL_NAMES = {"hip": r"(hip\w+)(Begin|End)", "hsa": r"(hsa_\w+)_(begin|end)"}


@pytest.fixture(scope="module")
def runs(rocm, tmp_path_factory, pytestconfig):
    """With every domain on: a whole run, a killed one, and one that lost events."""
    program = rocm.compile("every_kind_of_work", *(["-lroctx64"] if rocm.has_roctx else []))
    record = Recorder(lambda: tmp_path_factory.mktemp("run"), pytestconfig.getoption("--backend"), True)
    domains = "--sys-trace", "--kfd-trace"
    runs = {
        "whole": record(*domains, program=[program, ROUNDS], gpus=2),
        "killed": record(*domains, program=[program, ROUNDS, "kill"], gpus=2),
        "lossy": record(*domains, "--max-size", "2M", program=[program, 300], gpus=2),
    }
    assert runs["whole"].returncode == runs["lossy"].returncode == 0
    yield runs
    record.close()


@pytest.fixture(scope="module")
def trace(runs):
    return runs["whole"].trace


@pytest.fixture(scope="module")
def events(trace):
    return read_events(trace)


@pytest.fixture(scope="module")
def declared(trace):
    """The trace's class, which has every function of the headers, called or not."""
    return next(iter(bt2.TraceCollectionMessageIterator(str(trace)))).stream.trace.cls


def members(field_class):
    return [] if field_class is None else list(field_class)


def contexts(stream_class, event_class):
    return [
        *members(stream_class.packet_context_field_class),
        *members(stream_class.event_common_context_field_class),
        *members(event_class.specific_context_field_class),
    ]


def event_classes(declared):
    return [(event, contexts(stream, event)) for stream in declared.values() for event in stream.values()]


def test_it_is_recognised_as_a_rocm_trace(trace):
    environment = read_environment(trace)
    assert environment["tracer_name"] == "barectf"
    assert "rocprofiler_version" in environment
    assert "args" not in environment  # It would blank every kernel's name.


def test_whatever_looks_like_a_call_is_one(declared):
    """Any other hip… or hsa… event would open a box that never closes, or close another's."""
    halves = Counter()
    for event, context in event_classes(declared):
        if event.name[:3] in CALL_NAMES and not re.fullmatch(r"(hip|hsa)_op_(begin|end)", event.name):
            match = re.fullmatch(CALL_NAMES[event.name[:3]], event.name)
            assert match, event.name
            assert {"thread_id", "correlation_id"} <= set(context)
            halves[match[1]] += 1
    assert set(halves.values()) == {2}
    assert {"hipMalloc", "hsa_init"} <= set(halves)


def test_no_name_is_in_two_contexts(declared):
    for event, context in event_classes(declared):
        assert len(set(context)) == len(context), event.name


def test_the_fields_that_label_operations_are_where_it_looks(declared):
    found = {
        event.name: (set(context), event.payload_field_class) for event, context in event_classes(declared)
    }
    assert {"thread_id", "correlation_id", "kernel_name"} <= found["hipLaunchKernelBegin"][0]
    for name in ("hip_op_begin", "hip_op_end"):
        assert {"agent_id", "queue_id", "correlation_id"} <= found[name][0]
    for name in ("hipMemcpyBegin", "hipMemcpyAsyncBegin"):
        assert "hipMemcpyHostToDevice" in found[name][1]["kind"].field_class  # An enumeration's label.


def test_context_fields_keep_their_underscore_in_the_metadata(trace):
    metadata = (trace / "metadata").read_text()
    names = re.findall(r"\w+ (_?(?:pid|thread_id|correlation_id|agent_id|queue_id|kernel_name));", metadata)
    assert set(names) == {"_pid", "_thread_id", "_correlation_id", "_agent_id", "_queue_id", "_kernel_name"}


def test_integers_state_their_byte_order(trace):
    """Trace Compass 12 forgets an enumeration's labels when it has to add the order."""
    integers = re.findall(r"typealias integer \{(.*?)\} := [iu]\d+;", (trace / "metadata").read_text())
    assert integers
    assert all("byte_order" in integer for integer in integers)


def test_there_is_one_clock_with_exact_nanoseconds(trace, declared):
    metadata = (trace / "metadata").read_text()
    assert len(re.findall(r"^clock \{", metadata, re.MULTILINE)) == 1
    assert re.findall(r"size = (\d+);[^}]*map = clock", metadata) == ["64"]
    clock = next(iter(declared.values())).default_clock_class
    assert clock.frequency == 10**9
    assert clock.offset.seconds >= 0
    # It takes clocks with one uuid to have the same raw values. LTTng's is the boot id, on CLOCK_MONOTONIC.
    if time.clock_gettime(time.CLOCK_BOOTTIME) - time.monotonic() > 0.01:
        assert "uuid" not in metadata
    else:
        assert Path("/proc/sys/kernel/random/boot_id").read_text().strip() in metadata


def test_calls_nest_on_each_thread_and_api(events):
    """An end closes the innermost box, whatever its name."""
    stacks = defaultdict(list)
    for event in events:
        if "_api_" in event.stream:
            function, half = re.fullmatch(r"(\w+?)_?(Begin|End|begin|end)", event.name).groups()
            stack = stacks[event["thread_id"], event.stream.split("_")[1]]
            if half.lower() == "begin":
                stack.append(function)
            else:
                assert stack.pop() == function
    assert {api for _, api in stacks} == {"hip", "hsa", "kfd"}
    assert not any(stack for (_, api), stack in stacks.items() if api == "hip")


def test_each_launch_has_one_later_operation_of_its_name(events):
    """A label is registered by the call and taken by the operation. Those left over cost quadratic time."""
    launches = {event["correlation_id"]: event for event in events if event.name == "hipLaunchKernelBegin"}
    assert sum("plain" in launch["kernel_name"] for launch in launches.values()) == 2 * ROUNDS
    for operation in (event for event in events if event.name == "hip_op_begin"):
        assert operation["agent_id"] < 2**31
        assert operation["queue_id"] < 2**31
        if operation["op"] == "dispatch" and (launch := launches.pop(operation["correlation_id"], None)):
            assert launch.time < operation.time
            assert launch["kernel_name"] == operation["kernel_name"]
    assert not launches


@pytest.mark.parametrize(
    ("event_name", "key"), [("hip_op", "op_id"), ("hsa_op", "op_id"), ("kernel_event", "dispatch_id")]
)
def test_an_end_comes_before_its_begin_only_if_the_runtime_said_so(events, event_name, key):
    pairs = defaultdict(list)
    for event in events:
        if event.name.startswith(event_name):
            pairs[event[key]].append(event)
    assert len(pairs) >= 4 * ROUNDS
    for first, second in pairs.values():
        assert {first.name, second.name} == {f"{event_name}_begin", f"{event_name}_end"}
        assert first.name.endswith("begin") or first.time < second.time


def test_the_work_that_the_rocm_analysis_leaves_blank_carries_its_own_label(events):
    kernels = Counter(e["kernel_name"].partition("(")[0] for e in events if e.name == "kernel_event_begin")
    assert (kernels["extended"], kernels["in_graph"]) == (2 * ROUNDS, 6 * ROUNDS)
    kinds = Counter(event["kind"] for event in events if event.name == "hip_op_begin")
    assert kinds["FillBuffer"] == 2 * ROUNDS
    # The XML shows an operation's kind where its name has this value.
    no_name = ElementTree.parse(TRACE_COMPASS_XML).find(".//field[@name='kernel_name']/../stateValue")
    assert {e["kernel_name"] for e in events if e.fields.get("op") == "copy"} == {no_name.get("value")}


def test_no_event_is_artificial(events):
    functions = {event["name"] for event in events if event.name == "function_name"}
    calls = {event.name.removesuffix("Begin") for event in events if event.name.endswith("Begin")}
    assert "hipMemcpyAsync" in calls
    assert calls <= functions


@pytest.mark.parametrize("ending", ["whole", "killed", "lossy"])
def test_no_packet_makes_it_drop_the_rest_of_a_file(runs, ending):
    """It stops at a packet with no events, unless that is the first, and at one that begins too early."""
    packets = defaultdict(list)  # For each file, [begin, events].
    names = set()
    for message in bt2.TraceCollectionMessageIterator(str(runs[ending].trace)):
        if isinstance(message, bt2._PacketBeginningMessageConst):
            packets[message.packet.stream.name].append([message.default_clock_snapshot.value, 0])
        elif isinstance(message, bt2._EventMessageConst):
            packets[message.event.stream.name][-1][1] += 1
            names.add(message.event.name)
    assert "events_lost" in names or ending != "lossy"
    assert "hipLaunchKernelBegin" in names
    for file, listed in packets.items():
        while listed and not listed[-1][1]:  # Nothing follows these.
            listed.pop()
        for (earlier, _), (begin, count) in pairwise(listed):
            assert begin >= earlier, file
            assert count, file
