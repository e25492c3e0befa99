"""Turns a trace into files for other viewers. Each format's library is imported only when it is chosen."""

from pathlib import Path

TRACE_COMPASS_XML = Path(__file__).with_name("trace_compass.xml")
