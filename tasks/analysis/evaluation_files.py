"""The Parquet files of an evaluation, in a directory named by its inputs and predictions."""

import pyarrow as pa

from countcore.frozen_model import compute_digest
from tasks.analysis.evaluation import Evaluation
from tasks.store.store import Store


def save_evaluation_tables(store: Store, evaluation: Evaluation) -> str:
    """Write the non-empty score tables and the estimates to `evaluations/<digest>` in `store`.

    Return the URL of that directory.
    """
    shape_tables = {
        "lines": evaluation.build_shape_scores_table("lines"),
        "zones": evaluation.build_shape_scores_table("zones"),
    }
    digest = _compute_evaluation_digest(evaluation, list(shape_tables.values()))
    directory_url = store.build_url("evaluations", digest)
    for name, table in {"scores": evaluation.build_scores_table(), **shape_tables}.items():
        if len(table):
            store.write_table(f"{directory_url}/{name}.parquet", table)
    store.write_table(f"{directory_url}/estimates.parquet", evaluation.build_estimates_table())
    return directory_url


def _compute_evaluation_digest(evaluation: Evaluation, shape_tables: list[pa.Table]) -> str:
    """Return a digest of the footage names, candidates, predictions, labels and shape scores."""
    candidate_ids = [(candidate.name, candidate.weights.id) for candidate in evaluation.candidates]
    prediction_bytes = [
        (result.timestamps_us.tobytes(), result.people_counts.tobytes())
        for footage_results in evaluation.results_by_footage
        for result in footage_results
    ]
    ground_truth_bytes = [
        (footage.ground_truth.timestamps_us.tobytes(), footage.ground_truth.person_counts.tobytes())
        for footage in evaluation.footage_list
        if footage.ground_truth
    ]
    return compute_digest(
        [footage.name for footage in evaluation.footage_list],
        candidate_ids,
        prediction_bytes,
        ground_truth_bytes,
        *(table.to_pylist() for table in shape_tables if len(table)),
    )
