"""Triton's wheel, which compiles its kernels and their launcher as it runs."""

import pytest

from support.stacks import kernels_by_line, line_of, report_of

pytestmark = [pytest.mark.application, pytest.mark.stand_in]


def test_variants_of_one_kernel_are_told_apart_by_their_lines(record, python, programs, tmp_path):
    script = programs / "triton_add.py"
    run = record("--stacks", program=[python, script], env={"TRITON_CACHE_DIR": tmp_path / "cache"})
    assert run.returncode == 0
    report = report_of(run.directory)
    assert kernels_by_line(report) == {line_of(script, "block=256"): 5, line_of(script, "block=1024"): 2}
    assert {source["file"] for source in report["sources"]} == {str(script)}
