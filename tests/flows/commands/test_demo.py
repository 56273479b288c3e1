"""The `demo` command, run as a subprocess."""

import pyarrow.parquet as pq
import pytest

from tests.support import command


@pytest.mark.slow
def test_demo_logs_only_label_summaries_and_prints_report_path(shadowing_directory):
    exit_code, stdout, stderr = command.run_cli(
        "demo", cwd=shadowing_directory, use_embedded_server=True
    )
    assert exit_code == 0
    assert all(".csv: 420 frames over 60 s" in line for line in stderr.splitlines())
    assert "synthetic" in stdout
    report_path = stdout.splitlines()[-1].removeprefix("Report: ")
    scores = pq.read_table(report_path.replace("report.html", "scores.parquet"))
    assert max(scores["mae"].to_pylist()) < 0.6
