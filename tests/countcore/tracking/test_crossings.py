"""Line crossings of synthetic pedestrians, whose paths are known, and in real footage."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks import doors
from countcore.datasets.synthetic_scene import Pedestrian
from countcore.geometry.shapes import Shapes
from countcore.tracking.crossings import find_line_crossings
from countcore.tracking.tracks import Tracks
from tests.support import inline, videos
from tests.support.site_fixture import write_recording

CENTRE_LINE = (384, 200), (384, 432)
EASTBOUND = [Pedestrian([(start, -25, 300), (start + 9, 793, 300)], start) for start in (0, 3)]
WESTBOUND = Pedestrian([(2, 793, 400), (10, -25, 400)], 5)


def count_crossings(directory, weights, pedestrians, duration_seconds, lines, *, fps=7, **options):
    """Render and count a video of `pedestrians`, and return [forward, backward] for each line."""
    frames = videos.render_scene_frames(pedestrians, duration_seconds, rate=fps)
    video = videos.write_video(directory / "a.mp4", frames, rate=fps)
    shapes = Shapes(lines={str(index): line for index, line in enumerate(lines)})
    crossings = inline.count_and_read_table(
        video, weights, directory, shapes=shapes, table="crossings", **options
    )
    return crossings.groupby("line")[["forward", "backward"]].sum().round(2).to_numpy().tolist()


@pytest.mark.parametrize("fps", [2, 7, 30])
def test_counts_are_exact_at_any_frame_rate_and_at_image_borders(tmp_path, weights, fps):
    lines = [((x, 0), (x, 432)) for x in (0, 10, 384, 760, 768)]
    totals = count_crossings(tmp_path, weights, [*EASTBOUND, WESTBOUND], 14, lines, fps=fps)
    assert totals == [[2, 1]] * 5


def test_line_counts_only_between_its_endpoints_and_by_its_orientation(tmp_path, weights):
    lines = [((384, 350), (384, 432)), ((384, 350), (384, 200)), ((384, 0), (384, 200))]
    totals = count_crossings(tmp_path, weights, [*EASTBOUND, WESTBOUND], 14, lines)
    assert totals == [[0, 1], [0, 2], [0, 0]]


def test_oscillating_on_line_or_reversing_at_it_is_not_counted(tmp_path, weights):
    oscillation = [(5 + step, 384 + 12 * (-1) ** step, 300) for step in range(6)]
    pedestrians = [
        Pedestrian([(0, -25, 300), *oscillation, (15, -25, 300)], 1),
        Pedestrian([(12, 793, 400), (16, 380, 400), (17, 380, 400), (21, 793, 400)], 2),
    ]
    assert count_crossings(tmp_path, weights, pedestrians, 22, [CENTRE_LINE]) == [[0, 0]]


def test_simultaneous_exit_and_entry_at_border_count_separately(tmp_path, weights):
    pedestrians = [
        Pedestrian([(0, 300, 300), (4, -25, 300)], 1),
        Pedestrian([(3.6, -25, 300), (8, 300, 300)], 2),
    ]
    assert count_crossings(tmp_path, weights, pedestrians, 9, [((5, 0), (5, 432))]) == [[1, 1]]


def test_pedestrian_occluded_at_line_is_counted(tmp_path, weights):
    def draw_occluder(seconds, image):
        image[:, 354:414] = 90
        return seconds, image

    frames = (draw_occluder(*frame) for frame in videos.render_scene_frames(EASTBOUND[:1], 10))
    video = videos.write_video(tmp_path / "a.mp4", frames)
    crossings = inline.count_and_read_table(
        video, weights, tmp_path, shapes=Shapes(lines={"a": CENTRE_LINE}), table="crossings"
    )
    assert (crossings.forward.sum(), crossings.backward.sum()) == pytest.approx((1, 0))


@pytest.mark.parametrize("start_second", [55, 56])
def test_crossing_at_chunk_boundary_is_counted_once(tmp_path, weights, start_second):
    pedestrian = Pedestrian([(0.5, -25, 300), (9.5, 793, 300)], 1)
    undated = videos.write_video(tmp_path / "a.mp4", videos.render_scene_frames([pedestrian], 11))
    video = write_recording(tmp_path / f"20260301_1204{start_second}.mp4", undated.read_bytes())
    lines = {str(x): ((x, 0), (x, 432)) for x in range(280, 400, 7)}
    crossings = inline.count_and_read_table(
        video, weights, tmp_path, shapes=Shapes(lines=lines), table="crossings"
    )
    forward_totals = crossings.groupby("line").forward.sum()
    assert forward_totals.round(2).to_dict() == dict.fromkeys(lines, 1)
    assert crossings.backward.sum() == 0


def test_flux_estimates_crossings_when_rate_is_too_low_for_tracking(tmp_path, weights):
    pedestrians = [
        Pedestrian([(start, -25, 300), (start + 14, 793, 300)], start) for start in range(0, 12, 2)
    ]
    ((forward, backward),) = count_crossings(
        tmp_path, weights, pedestrians, 22, [CENTRE_LINE], rate=1
    )
    assert (forward, backward) == pytest.approx((6, 0), abs=1.2)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.floats(-40, 40), min_size=2, max_size=60))
def test_net_crossings_of_track_equal_its_change_of_side(steps):
    x = 384.5 + np.cumsum(np.round(steps))
    boxes = np.column_stack([x, *np.tile([[250], [30], [100]], len(x))])
    tracks = Tracks.from_boxes((768, 432), np.zeros(len(x), int), np.arange(len(x)) / 5, boxes)
    crossings = find_line_crossings(tracks, np.array(CENTRE_LINE, float))
    net_count = crossings.people_counts @ np.where(crossings.is_forward, 1, -1)
    assert net_count == int(x[-1] > 384) - int(x[0] > 384)


@pytest.mark.slow
@pytest.mark.parametrize("case_name", ["overhead-path", "overhead-door"])
def test_real_overhead_crossings_are_accurate_without_labels(footage, tmp_path, case_name):
    cases = doors.build_crossing_cases(footage, tmp_path, rates=())
    case = next(case for case in cases if case.name == case_name)
    crossings = doors.count_case_crossings(case, tmp_path)
    assert doors.compute_relative_errors(crossings, case.true_crossings).max() <= 0.15


@pytest.mark.slow
def test_real_crowd_is_counted_at_border_where_it_enters(footage, tmp_path):
    weights = inline.run_calibrate([doors.get_labelled_paths(footage, "12-34")], tmp_path / "fit")
    shapes = Shapes(lines={str(x): ((x, 120), (x, 576)) for x in (10, 40)})
    crossings = inline.count_and_read_table(
        footage / "pets/13-59.mp4", weights, tmp_path, shapes=shapes, table="crossings"
    )
    forward_totals = crossings.groupby("line").forward.sum()
    assert forward_totals["10"] == pytest.approx(doors.BORDER_CROSSING_COUNTS[10], rel=0.22)
    assert forward_totals["40"] == pytest.approx(doors.BORDER_CROSSING_COUNTS[40], rel=0.1)
