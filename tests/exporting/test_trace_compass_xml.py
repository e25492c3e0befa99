"""Trace Compass silently draws nothing where the XML names an event or a field that is not there."""

import re
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest

from ctf_plugin.exporting import TRACE_COMPASS_XML
from ctf_plugin.format.schema import streams
from support.recording import CTF_PLUGIN

XML = ElementTree.parse(TRACE_COMPASS_XML).getroot()
FUNCTIONS = {
    "hip_api": ["hipMemcpy", "__hipPushCallConfiguration"],
    "hsa_api": ["hsa_init"],
    "kfd_api": ["kfd_create_queue"],
    "rccl_api": ["ncclAllReduce"],
}


def fields_by_event():
    """Under the names that Trace Compass gives them."""
    events = {}
    for stream in streams().values():
        context = {"context._pid", "context._rank", *(f"context._{field.name}" for field in stream.context)}
        events |= {event.name: context | {field.name for field in event.payload} for event in stream.events}
        events |= {
            name % function: context
            for name in stream.call_patterns or ()
            for function in FUNCTIONS[stream.name]
        }
    return events


EVENTS = fields_by_event()


def matching(patterns):
    matches = [
        [name for name in EVENTS if re.fullmatch(pattern.replace("*", ".*"), name)]
        for pattern in patterns.split("|")
    ]
    assert all(matches), f"no such event in {patterns}"
    return {name for names in matches for name in names}


def fields_read(element, analysis):
    fields = {node.get("name") for node in element.iter("field")}
    fields |= {node.get("value") for node in element.iterfind(".//*[@type='eventField']")}
    for node in element.iterfind(".//*[@type='location']"):
        fields |= fields_read(analysis.find(f"location[@id='{node.get('value')}']"), analysis)
    return fields


def handlers():
    """The events of each handler or transition, with the fields that it reads."""
    for analysis in XML.iter("stateProvider"):
        for handler in analysis.iter("eventHandler"):
            yield matching(handler.get("eventName")), fields_read(handler, analysis)
    for analysis in XML.iter("pattern"):
        for state in analysis.iter("state"):
            taken = set()  # The first transition that matches wins.
            for transition in state.iter("transition"):
                used = [
                    analysis.find(f"patternHandler/{tag}[@id='{name}']")
                    for tag, attribute in (("test", "cond"), ("action", "action"))
                    for name in filter(None, transition.get(attribute, "").split(":"))
                ]
                events = matching(transition.get("event")) - taken
                taken |= events
                yield events, {field for element in used for field in fields_read(element, analysis)}


def test_every_field_that_is_read_exists_in_every_event_that_is_handled():
    for events, fields in handlers():
        for event in events:
            assert fields <= EVENTS[event], event


def test_no_precondition_hides_an_event_from_its_machine():
    for machine in XML.iterfind(".//fsm[precondition]"):
        awaited = {name for step in machine.iter("transition") for name in matching(step.get("event"))}
        assert matching(machine.find("precondition").get("event")) == awaited


@pytest.mark.parametrize(
    "stream", ["hip_activity", "hsa_activity", "kernel_events", "counters", "roctx", "att_occupancy"]
)
def test_every_event_of_a_drawn_stream_is_used(stream):
    used = {event for events, fields in handlers() if fields for event in events}
    assert {event.name for event in streams()[stream].events} <= used


def test_every_call_is_used():
    used = {event for events, fields in handlers() if fields for event in events}
    assert {
        name % f
        for api, functions in FUNCTIONS.items()
        for name in streams()[api].call_patterns
        for f in functions
    } <= used


def test_the_command_says_where_the_file_is():
    printed = subprocess.check_output([CTF_PLUGIN, "export", "--trace-compass-xml"], text=True)
    assert Path(printed.strip()).read_bytes() == TRACE_COMPASS_XML.read_bytes()
