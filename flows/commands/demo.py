"""The `demo` command, which runs the whole pipeline on synthetic footage, with no download."""

from typing import TYPE_CHECKING, Annotated

import flows
from flows.commands import options
from flows.commands.options import make_option

if TYPE_CHECKING:
    from tasks.commands.evaluate import EvaluationResult
    from tasks.commands.results import RunResult


def demo(
    folder: Annotated[
        options.Location, make_option("DIR", "Where it works (default: demo).")
    ] = "demo",
    *,
    workers: options.Workers = None,
) -> tuple["RunResult", "EvaluationResult"]:
    """Calibrate, count and evaluate on synthetic footage."""
    from flows.runtime.cluster import cluster
    from tasks.reporting.demo import write_demo_files

    demo_files = write_demo_files(folder)
    weights_paths = {model: demo_files.directory / f"{model}.json" for model in ("crowd", "bands")}
    train_video, train_labels = demo_files.train_paths
    test_video, test_labels = demo_files.test_paths
    store = demo_files.directory / "store"
    with cluster(workers):
        for model, weights_path in weights_paths.items():
            flows.calibrate(
                train_video,
                labels=train_labels,
                model=model,
                out=weights_path,
                store=store,
                detector="none",
            )
        count_result = flows.count(
            test_video, weights=weights_paths["crowd"], shapes=demo_files.shapes_url, store=store
        )
        evaluation_result = flows.evaluate(
            test_video, labels=test_labels, weights=[*weights_paths.values()], store=store
        )
    return count_result, evaluation_result
