"""The report on traces from real GPUs, beside what AMD's TraceLens published for them."""

import csv

import pytest
from small_traces import Command, report

KEYS = {
    "compute_ns": "computation_time",
    "communication_ns": "exposed_comm_time",
    "copy_ns": "exposed_memcpy_time",
    "idle_ns": "idle_time",
}


def report_of(capsys, file, directory):
    assert Command(capsys, "convert", file, "-d", directory).status == 0
    return report(capsys, directory)


def assert_breakdown(gpu, milliseconds):
    published = [1e6 * time for time in milliseconds]
    assert [gpu[key] for key in KEYS] == pytest.approx(published, abs=gpu["span_ns"] / 10_000)


@pytest.mark.parametrize(
    ("trace", "results"),
    [
        ("inference/vllm_decode_full/graph_execution", "perf_csvs"),
        ("inference/sglang_decode/sglang_Qwen3-8B_decode", "perf_csvs"),
        ("mi210/gpu_only_trace/gpu_only_trace", "gpu_only_trace_perf_report_csvs"),
        ("mi300/gaunernst_bert-small-uncased__1016001", "gaunernst_*_csvs"),
    ],
)
def test_the_breakdown_equals_the_published_one(capsys, shared_data, tmp_path, trace, results):
    file = shared_data / "pytorch/TraceLens" / f"{trace}.json.gz"
    (table,) = file.parent.glob(f"{results}/gpu_timeline.csv")
    published = {row[0]: row[1] for row in csv.reader(table.read_text().splitlines())}
    (gpu,) = report_of(capsys, file, tmp_path)["breakdown"]
    assert_breakdown(gpu, [float(published[name]) for name in KEYS.values()])


def test_four_ranks_have_their_breakdown_steps_and_straggler(capsys, shared_data, tmp_path):
    found = report_of(capsys, shared_data / "pytorch/HPCTrainingExamples/merged_all_events.json.gz", tmp_path)
    (of_rank_0,) = (gpu for gpu in found["breakdown"] if gpu["ranks"] == [0])
    assert_breakdown(of_rank_0, [47.6344, 41.0677, 2.4871, 48.8528])
    across = found["across_ranks"]
    assert (across["straggler"], across["ranks"][3]["came_last"], found["steps"]["count"]) == (3, 17, 3)
    assert "straggler" in [finding["rule"] for finding in found["findings"]]
