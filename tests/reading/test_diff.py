"""ctf-plugin diff."""

import json
import random

import pytest
from loops import MS, US, a_program
from small_traces import Command

USUAL = {"gemm": (1, 900 * US), "relu": (4, 20 * US), "norm": (2, 30 * US), "softmax": (1, 50 * US)}


def write(directory, kernels=USUAL, steps=40, seed=0, think=0):
    """Each kernel's time varies by a tenth, and the first step is slow."""
    vary = random.Random(seed).uniform
    with a_program(directory) as program:
        for number in range(steps):
            with program.range("step"):
                for name, (count, time) in kernels.items():
                    for _ in range(count):
                        program.launch(name, round(time * vary(0.9, 1.1)))
                program.wait()
                program.think(think if number else round(20 * MS * vary(1, 3)))
    return directory


def diff(capsys, *arguments):
    done = Command(capsys, "diff", *arguments, "--json")
    return done.status, json.loads(done.out)


def test_each_kind_of_change_is_named(capsys, tmp_path):
    changed = {"gemm": (1, 1200 * US), "relu": (2, 20 * US), "norm": (2, 30 * US), "fused": (1, 70 * US)}
    runs = write(tmp_path / "a"), write(tmp_path / "b", changed, seed=1)
    status, found = diff(capsys, *runs)
    assert (status, found["per_step"], found["elapsed"]["change"]) == (0, True, "slower")
    assert [(of["name"], of["change"]) for of in found["kernels"]] == [
        *(("gemm", "slower"), ("fused", "added"), ("softmax", "gone"), ("relu", "fewer"), ("norm", "same"))
    ]
    gemm = found["kernels"][0]
    assert (gemm["before_ns"], gemm["after_ns"]) == pytest.approx((36 * MS, 48 * MS), rel=0.03)
    assert gemm["per_step"]["after_ns"] == pytest.approx(1200 * US, rel=0.03)
    assert [of["change"] for of in diff(capsys, *runs[::-1])[1]["kernels"]][:4] == [
        "faster",
        "gone",
        "added",
        "more",
    ]
    lines = [" ".join(line.split()) for line in Command(capsys, "diff", *runs).out.splitlines()]
    assert lines[0].endswith("by their 39 and 39 steps after warm-up")
    assert lines[4].endswith("take 6.00 us, against 8.00 us: -25.0%. There are 6, against 8.")
    assert any(line.startswith("fewer -") and line.endswith("4 2 relu") for line in lines)


@pytest.mark.parametrize("seed", range(1, 5))
def test_noise_and_a_longer_run_are_no_change(capsys, tmp_path, seed):
    runs = write(tmp_path / "a"), write(tmp_path / "b", steps=40 * seed, seed=seed)
    status, found = diff(capsys, *runs, "--fail-above", "0%")
    assert (status, {of["change"] for kind in ("kernels", "calls", "idle") for of in found[kind]}) == (
        0,
        {"same"},
    )


@pytest.mark.parametrize(("limit", "status"), [("5%", 1), ("50%", 0)])
def test_the_gate_sees_idle_time_too(capsys, tmp_path, limit, status):
    runs = write(tmp_path / "a"), write(tmp_path / "b", think=300 * US)
    done = Command(capsys, "diff", *runs, "--fail-above", limit)
    assert (done.status, "above the limit of 5%" in done.err) == (status, bool(status))
    assert "after a synchronisation" in done.out
    assert Command(capsys, "diff", *runs[::-1], "--fail-above", limit).status == 0


def test_runs_without_steps_are_compared_as_wholes(capsys, tmp_path):
    for name, time in (("a", MS), ("b", 2 * MS)):
        with a_program(tmp_path / name) as program:
            program.launch("solve", time)
    status, found = diff(capsys, tmp_path / "a", tmp_path / "b", "--fail-above", "5%")
    assert (status, found["per_step"], found["failed"]) == (1, False, ["elapsed", "gpu_work"])
    assert [(of["before_ns"], of["after_ns"], of["per_step"]) for of in found["kernels"]] == [
        (MS, 2 * MS, None)
    ]


def test_what_cannot_be_compared_gets_one_line(capsys, tmp_path):
    sound = write(tmp_path / "sound", steps=3)
    with a_program(tmp_path / "empty"):
        pass
    for _ in range(2):
        with a_program(tmp_path / "twice", source="record") as program:
            program.launch("k", US)
    causes = {"absent": "does not exist", "empty": "holds no call", "twice": "holds several runs"}
    for arguments, cause in [
        *(([tmp_path / name], of) for name, of in causes.items()),
        ([sound, "--fail-above", "5"], "5%"),
    ]:
        done = Command(capsys, "diff", sound, *arguments)
        assert (done.status, done.err.count("\n"), cause in done.err) == (2, 1, True)
