from pathlib import Path

import numpy as np

import flows
from countcore.datasets import synthetic_scene
from tasks.analysis.evaluation import CandidateResult, Evaluation, WeightsCandidate
from tasks.reporting.demo import write_scene
from tests.support import inline


def test_recordings_with_the_same_file_name_are_distinguished_by_directory(site_fixture):
    for directory in ("north", "south"):
        Path(directory).mkdir()
        crowd = synthetic_scene.generate_crowd(len(directory) + ord(directory[0]), 2)
        write_scene(Path(directory, "a.mp4").absolute(), crowd, 2)
    result = flows.evaluate(
        ["north/a.mp4", "south/a.mp4"], labels=["north/a.csv", "south/a.csv"], weights="a.json"
    )
    assert result.scores["footage"].to_pylist() == ["north/a.mp4", "south/a.mp4"]


def test_candidates_are_compared_on_the_frames_that_both_count(tmp_path, weights):
    labels_path = write_scene(tmp_path / "a.mp4", [], 30)
    footage = inline.extract_labelled_footage(tmp_path / "a.mp4", labels_path, tmp_path)
    is_counted_by_both = np.arange(210) < 160
    counts_by_candidate = {
        "some": np.where(is_counted_by_both, 2.0, np.nan),
        "all": np.where(is_counted_by_both, 1.0, 30),
    }
    results = [
        CandidateResult(footage.ground_truth.timestamps_us, counts, counts, 0, [], [])
        for counts in counts_by_candidate.values()
    ]
    candidates = [WeightsCandidate(name, weights) for name in counts_by_candidate]
    findings = Evaluation([footage], candidates, [results]).describe_findings()
    assert findings[0].startswith(
        "all is better than some on the frames that both count: its MAE is lower by 1.00"
    )
