"""`count`, `evaluate` and `render` on footage without a site file, sharing one Dask cluster."""

import shutil
from contextvars import Context
from datetime import datetime
from itertools import islice

import cv2
import dask.dataframe as dd
import duckdb
import pandas as pd
import polars as pl
import pyarrow.parquet as pq
import pytest

import flows
from countcore.datasets import synthetic_scene
from tasks.config import user_files
from tasks.reporting.demo import write_scene
from tests.support import inline, videos
from tests.support.site_fixture import encode_video_segment, write_recording

pytestmark = pytest.mark.usefixtures("workers")


@pytest.fixture(autouse=True)
def _temporary_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_evaluate_and_recount_need_no_footage_and_evaluate_publishes_nothing(
    training_clip, weights_file, tmp_path, install_read_spy
):
    video = tmp_path / "test.mp4"
    labels = write_scene(video, synthetic_scene.generate_crowd(2, 25), 25)
    flows.count(video, weights=weights_file, store="out")
    published_tables = inline.read_store_tables(tmp_path / "out")
    with install_read_spy() as read_spy:
        flows.count(video, weights=weights_file, store="out")
    assert read_spy.recording_urls == set()

    bands_weights = inline.run_calibrate(
        [training_clip], training_clip[0].parent / "store", "bands"
    )
    bands_file = user_files.save_json("bands.json", bands_weights)
    video.unlink()
    result = flows.evaluate(video, labels=labels, weights=[weights_file, bands_file], store="out")
    assert result.scores["model"].to_pylist() == ["crowd", "bands"]
    assert max(result.scores["mae"].to_pylist()) < 0.6
    assert "95% interval" in result.findings[0]
    assert pq.read_table(result.report.replace("report.html", "scores.parquet")) == result.scores
    assert inline.read_store_tables(tmp_path / "out") == published_tables

    flows.recount(camera="test", weights=bands_file, store="out")
    weights_ids = flows.query("SELECT DISTINCT weights_id FROM counts", store="out")[0]
    assert weights_ids.to_pylist() == [result.scores["weights_id"][1].as_py()]


def test_evaluate_scores_baseline_models_and_reports_overlap_with_training_frames(tmp_path):
    video = tmp_path / "a.mp4"
    labels = write_scene(video, synthetic_scene.generate_crowd(1, 8), 8)
    for model in ("corners", "clusters"):
        flows.calibrate(video, labels=labels, model=model, out=f"{model}.json")
    result = flows.evaluate(video, labels=labels, weights=["corners.json", "clusters.json"])
    assert sum("fitted on 56 of the frames" in finding for finding in result.findings) == 2


def test_tables_are_independent_of_worker_count(weights_file, tmp_path):
    for hour in range(4):
        write_recording(tmp_path / f"in/20260301_0{hour}0000.mp4", encode_video_segment(hour))
    flows.count("in", weights=weights_file, store="two")
    # An empty context hides the module's shared cluster, which would override `workers`.
    Context().run(flows.count, "in", weights=weights_file, store="one", workers=1)
    one_worker_tables = inline.read_store_tables(tmp_path / "one")
    two_worker_tables = inline.read_store_tables(tmp_path / "two")
    assert one_worker_tables == two_worker_tables != {}


def test_count_without_detector_self_calibrates_and_warns_if_scene_has_no_pedestrians(
    training_clip, tmp_path
):
    options = {"camera": "gate", "detector": "none"}
    first_result = flows.count(training_clip[0], **options)
    crowd = synthetic_scene.generate_crowd(1, 60)
    true_counts = [
        len(synthetic_scene.compute_visible_boxes(crowd, frame_index / 7))
        for frame_index in range(420)
    ]
    assert first_result.cameras[0].mean == pytest.approx(sum(true_counts) / 420, rel=0.15)
    assert "calibrated on" in first_result.notes[0]

    same_view_video = write_recording(tmp_path / "b.mp4", encode_video_segment(0))
    assert "reused" in flows.count(same_view_video, **options).notes[0]

    empty_scene_video = videos.write_video(
        tmp_path / "c.mp4", videos.render_scene_frames([], 4, background_seed=5)
    )
    empty_scene_result = flows.count(empty_scene_video, **options)
    assert empty_scene_result.cameras[0].mean == 0
    assert "do not trust this count" in empty_scene_result.notes[-1]


@pytest.mark.slow
def test_detections_are_independent_of_worker_count(footage, tmp_path):
    frames = islice(videos.read_video_frames(footage / "wild/pavement.mp4"), 25)
    video = videos.write_video(tmp_path / "a.mp4", frames, rate=25)
    assert flows.count(video, store="two").cameras[0].mean == pytest.approx(7.3, rel=0.2)
    Context().run(flows.count, video, store="one", workers=1)
    table_names = ("counts", "detections")
    one_worker_tables = inline.read_store_tables(tmp_path / "one", table_names)
    two_worker_tables = inline.read_store_tables(tmp_path / "two", table_names)
    assert one_worker_tables == two_worker_tables != {}


def test_empty_recording_fails_run_but_other_recordings_are_counted(weights_file, tmp_path):
    write_recording(tmp_path / "in/good.mp4", encode_video_segment(0))
    write_recording(tmp_path / "in/empty.mp4", b"")
    with pytest.raises(flows.RunFailedError, match=r"empty\.mp4: the file is empty") as exc_info:
        flows.count("in", weights=weights_file)
    assert exc_info.value.result.cameras[0].coverage == 1


def test_weights_for_another_aspect_ratio_or_view_are_rejected(weights_file, tmp_path):
    square_frames = (
        (seconds, image[:, :432].copy()) for seconds, image in videos.render_scene_frames([], 1)
    )
    square_video = videos.write_video(tmp_path / "square.mp4", square_frames)
    with pytest.raises(flows.InputError, match="differs in aspect ratio"):
        flows.count(square_video, weights=weights_file)

    other_view_video = write_recording(
        tmp_path / "other.mp4", encode_video_segment(0, background_seed=5)
    )
    with pytest.raises(flows.RunFailedError, match="another view"):
        flows.count(other_view_video, weights=weights_file)


def test_start_time_precedence_is_path_then_container_then_argument(weights_file, tmp_path):
    def set_creation_time(container, _):
        container.metadata["creation_time"] = "2026-03-02T10:00:00Z"

    for filename, duration_seconds in (("20260301_090000.mp4", 1), ("stamped.mp4", 2)):
        frames = videos.render_scene_frames([], duration_seconds)
        videos.write_video(tmp_path / "in" / filename, frames, prepare=set_creation_time)
    undated_video = videos.write_video(tmp_path / "in/plain.mp4", videos.render_scene_frames([], 3))

    flows.count(undated_video, weights=weights_file, camera="in", timezone="Europe/Berlin")
    flows.count("in", weights=weights_file, start=datetime(2026, 3, 3, 8))
    start_times = flows.query(
        "SELECT strftime(min(time), '%d %H') FROM counts GROUP BY source ORDER BY 1"
    )
    assert start_times[0].to_pylist() == ["01 08", "02 10", "03 07"]


def test_tables_open_with_correct_types_in_every_reader(weights_file, tmp_path):
    video = write_recording(tmp_path / "007.mp4", encode_video_segment(0))
    shutil.copy(video, tmp_path / "20260301_090000.mp4")
    flows.count(["007.mp4", "20260301_090000.mp4"], weights=weights_file, store="out")
    for table_name, expected_row_count in (("counts", 56), ("summary", 1441)):
        dataframes = [
            pd.read_parquet(f"out/{table_name}"),
            dd.read_parquet(f"out/{table_name}").compute(scheduler="sync"),
            pl.read_parquet(f"out/{table_name}/", hive_partitioning=True).to_pandas(),
            duckdb.sql(f"FROM 'out/{table_name}/*/*/*.parquet'").df(),
        ]
        for dataframe in dataframes:
            assert len(dataframe) == expected_row_count
            assert set(dataframe.camera) == {"cam-007", "cam-20260301_090000"}
            assert dataframe.time.min() < pd.Timestamp("2026-03-01 09:00:01Z")


def load_page_headings(page, path):
    """Navigate `page` to the file at `path`, and return its section headings."""
    page.goto(f"file://{path}")
    return page.locator("h3").all_inner_texts()


def test_evaluation_report_and_count_page_render_in_browser(
    training_clip, weights_file, tmp_path, page
):
    video = tmp_path / "<img src=x onerror=alert(3)>.mp4"
    labels = write_scene(video, synthetic_scene.generate_crowd(2, 6), 6)
    result = flows.evaluate(video, labels=labels, weights=weights_file, store=tmp_path)
    assert "Error by crowd size" in load_page_headings(page, result.report)
    mae_cell_text = page.locator("td").nth(1).inner_text()
    assert mae_cell_text.startswith(f"{result.scores['mae'][0].as_py():.2f} (")
    assert page.evaluate("document.querySelector('img').naturalWidth") > 700

    (count_page_path,) = flows.count(training_clip[0], store=tmp_path, detector="none").pages
    assert load_page_headings(page, count_page_path) == [
        "How far to trust it",
        "The count",
        "What was counted",
        "Calibration",
    ]
    assert "not visitors" in page.locator("header").inner_text()


def test_render_writes_playable_video_and_image_with_optional_blur(weights_file, tmp_path, page):
    options = {"weights": weights_file, "store": tmp_path}
    video = write_recording(tmp_path / "a.mp4", encode_video_segment(3))
    flows.render(video, out=tmp_path / "out.mp4", at=1, seconds=2, **options)
    assert len(list(videos.read_video_frames(tmp_path / "out.mp4"))) == 14
    (tmp_path / "play.html").write_text("<video src=out.mp4 autoplay muted></video>")
    page.goto(f"file://{tmp_path}/play.html")
    page.wait_for_function("document.querySelector('video').currentTime > 0.2")

    sharp_image, blurred_image = (
        cv2.imread(flows.render(video, out=tmp_path / f"{blur}.png", blur=blur, **options))
        for blur in (False, True)
    )
    # Points are drawn in green, and the pedestrians' clothes are dark.
    green_pixel_count = (sharp_image[..., 1].astype(int) - sharp_image[..., 2] > 120).sum()
    assert green_pixel_count > 200
    sharp_dark_pixel_count = (sharp_image[200:].max(2) < 70).sum()
    blurred_dark_pixel_count = (blurred_image[200:].max(2) < 70).sum()
    assert blurred_dark_pixel_count < sharp_dark_pixel_count / 20
