"""A time or a list of ranks is written the same way for every command."""

import argparse

import pytest

from ctf_plugin.commands import export, record, report

TIMES = {
    "1m": 60e9,
    "1min": 60e9,
    "1.5s": 15e8,
    "200 MS": 2e8,
    "30us": 3e4,
    "30µs": 3e4,
    ".5h": 18e11,
    "7ns": 7,
}
TIME_FLAGS = [(record, "--flush-rate", "flush_rate"), (report, "--from", "since"), (report, "--to", "until")]


def parse(command, *words):
    parser = argparse.ArgumentParser(allow_abbrev=False, exit_on_error=False)
    command.add_arguments(parser)
    return parser.parse_args([*words, *(["-o", "a.png"] if command is export else []), "last"])


@pytest.mark.parametrize(("command", "flag", "name"), [*TIME_FLAGS, (export, "--from", "since")])
def test_every_flag_takes_every_spelling_of_a_time(command, flag, name):
    assert {text: getattr(parse(command, flag, text), name) for text in TIMES} == TIMES


def test_a_period_takes_them_too():
    period = parse(record, "--trace-period", "0:1min:2m").trace_period
    assert (period.delay, period.length, period.rate) == (0, 60 * 10**9, 120 * 10**9)


@pytest.mark.parametrize(("command", "flag", "_"), TIME_FLAGS)
@pytest.mark.parametrize("text", ["10", "ms", "1 day", "-1s", "1e3s", ""])
def test_a_bad_time_is_refused_alike(command, flag, _, text):
    with pytest.raises(argparse.ArgumentError, match="is not a time with a unit"):
        parse(command, f"{flag}={text}")


@pytest.mark.parametrize("flag", ["--rank", "--ranks"])
def test_every_command_takes_both_flags_for_ranks(flag):
    assert parse(record, flag, "0, 4-6").ranks == (range(1), range(4, 7))
    for command in report, export:
        assert sorted(parse(command, flag, "0, 4-6").ranks) == [0, 4, 5, 6]


@pytest.mark.parametrize("command", [record, report, export])
@pytest.mark.parametrize("text", ["3-1", "0,", "a", "-1", ""])
def test_a_bad_list_of_ranks_is_refused_alike(command, text):
    with pytest.raises(argparse.ArgumentError, match="is not a list of ranks"):
        parse(command, f"--ranks={text}")
