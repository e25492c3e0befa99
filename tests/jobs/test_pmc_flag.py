"""Where the list of counters ends and the program starts."""

import pytest
from planned import plan_of, requests

from ctf_plugin.cli import main


@pytest.mark.parametrize(
    ("line", "sets", "program"),
    [
        ("-d o --pmc A B -- ./app -d x", ["A B"], "./app -d x"),
        ("-d o --pmc A B ./app -d x --pmc C --stats -h", ["A B"], "./app -d x --pmc C --stats -h"),
        ("-d o --pmc A,B sh -c true", ["A B"], "sh -c true"),
        ("-d o --pmc A ./app x -- y", ["A"], "./app x -- y"),
        ("--pmc A -d o ./app x", ["A"], "./app x"),
        ("--pmc=A -d o ./app", ["A"], "./app"),
        ("--pmc A B --pmc C -d o --pmc D ./app x -- y", ["A B", "C", "D"], "./app x -- y"),
        ("--pmc A --pmc C -d o -- ./app", ["A", "C"], "./app"),
    ],
)
def test_the_program_keeps_its_arguments(line, sets, program):
    planned = requests(plan_of(*line.split()))
    assert [" ".join(request.counters) for request in planned] == sets
    assert {(" ".join(r.program), r.directory[0], r.stats) for r in planned} == {(program, "o", False)}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--pmc A no_such_app", "`no_such_app` was read as a counter; put -- before the program"),
        ("--pmc ./app", "name at least one counter"),
        ("--pmc A --nonsense ./app", "unrecognized arguments: --nonsense"),
        ("--pmc A+B ./app", "`A+B` is not the name of a counter"),
        ("--pmc A --pass 2 true", "--pass 2 is not among the runs"),
        ("-i missing.txt true", "cannot read the job file missing.txt"),
    ],
)
def test_mistakes_get_one_line(line, message, capsys, tmp_path):
    assert main(["record", "-d", str(tmp_path / "out"), *line.split()]) == 2
    (said,) = capsys.readouterr().err.splitlines()
    assert message in said
    assert not any(tmp_path.iterdir())
