import pytest

from countcore.datasets import synthetic_scene
from countcore.geometry.shapes import Shapes
from tests.support import inline, videos


def test_zones_use_foot_position_lines_use_direction_and_masks_exclude_points(tmp_path, weights):
    eastbound = [
        synthetic_scene.Pedestrian([(start, -25, 300), (start + 12, 793, 300)], start)
        for start in (0, 3, 6)
    ]
    westbound = synthetic_scene.Pedestrian([(2, 793, 400), (16, -25, 400)], 5)
    video = videos.write_video(
        tmp_path / "a.mp4", videos.render_scene_frames([*eastbound, westbound], 19)
    )
    far_zone = [(0, 0), (768, 0), (768, 350), (0, 350)]
    near_zone = [(0, 350), (768, 350), (768, 432), (0, 432)]
    shapes = Shapes.model_validate(
        {"zones": {"far": far_zone, "near": near_zone}, "lines": {"gate": [(384, 200), (384, 432)]}}
    )

    series = inline.count_and_read_table(video, weights, tmp_path, shapes=shapes, table="series")
    zone_totals = series["zone:far"] + series["zone:near"]
    assert zone_totals.tolist() == pytest.approx(series.people.tolist(), abs=1e-4)
    all_visible = series[series.seconds.between(8, 11)]
    zone_means = (all_visible["zone:far"].mean(), all_visible["zone:near"].mean())
    assert zone_means == pytest.approx((3, 1), rel=0.25)

    crossings = inline.count_and_read_table(
        video, weights, tmp_path, shapes=shapes, table="crossings"
    )
    assert (crossings.forward.sum(), crossings.backward.sum()) == pytest.approx((3, 1), rel=0.25)

    full_mask = Shapes(masks=[[(0, 0), (768, 0), (768, 432), (0, 432)]])
    masked_counts = inline.count_and_read_table(video, weights, tmp_path, shapes=full_mask)
    assert masked_counts.people.max() == 0
