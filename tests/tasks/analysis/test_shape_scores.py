# ruff: noqa: E501  (sample sheets are easier to read unwrapped)
"""Scoring and calibration of lines and zones, from labelled tracks and from clicker sheets."""

import json
from datetime import timedelta

import pytest

import flows
from countcore.datasets.synthetic_scene import Pedestrian
from tests.support import videos
from tests.support.site_fixture import NOON, write_recording

# Five people cross the image from left to right, and one from right to left.
PEDESTRIANS = [
    Pedestrian([(start, -25, 300), (start + 8, 793, 300)], start) for start in range(0, 15, 3)
]
PEDESTRIANS.append(Pedestrian([(3, 793, 400), (11, -25, 400)], 7))
DURATION_SECONDS = 22
SHAPES = {
    "lines": {"door": [[384, 200], [384, 432]]},
    "zones": {"hall": [[180, 200], [590, 200], [590, 432], [180, 432]]},
}
ISO_DATE = f"{NOON:%Y-%m-%d}"
EQUIVALENT_CLICKER_SHEETS = [
    f"from,to,line,forward,backward\n{ISO_DATE} 12:00:00,{ISO_DATE} 12:00:09,door,2,1\n{ISO_DATE} 12:00:09,{ISO_DATE} 12:00:22,door,3,",
    f"Monday's count\n\nDate;From;To;Door;IN;Out\n{NOON:%d.%m.%Y};12:00:00;12:00:09;gate.door;1;2\n;12:00:09;12:00:22;DOOR;0;3\nTotal;;;;1;5",
    "start\tend\tplace\tin\tout\n12:00:00 PM\t12:00:22 PM\tshop\t1\t5",
    "from,to,forward,backward\n0,22,5,1",
    "from,to,forward,backward\n0:00,0:22,5,1",
]  # fmt: skip


@pytest.fixture(scope="module")
def video_bytes(tmp_path_factory):
    path = tmp_path_factory.mktemp("video") / "a.mp4"
    frames = videos.render_scene_frames(PEDESTRIANS, DURATION_SECONDS)
    return videos.write_video(path, frames).read_bytes()


@pytest.fixture
def site(site_fixture, video_bytes):
    """Return a site that has the video both as a recording at `NOON` and as clip.mp4."""
    write_recording(site_fixture.get_recording_path(NOON), video_bytes)
    write_recording(site_fixture.directory / "clip.mp4", video_bytes)
    (site_fixture.directory / "shapes.json").write_text(json.dumps(SHAPES))
    place_toml = "places.shop.entrances = ['gate.door:backward']"
    site_fixture.write_site_file(place_toml, "shapes = 'shapes.json'")
    return site_fixture


def write_labels(site, text):
    """Write `text` to a CSV file, and return its path relative to the site's directory."""
    (site.directory / "sheet.csv").write_text(text)
    return "sheet.csv"


def run_with_sheet(site, sheet_text, command="evaluate", **options):
    """Run `command` on the site's footage, with the clicker sheet `sheet_text` as its labels."""
    date_range = {"first": NOON.date(), "last": NOON.date()}
    labels_path = write_labels(site, sheet_text)
    return getattr(flows, command)(site.site_file, labels=labels_path, **date_range, **options)


def test_tracks_score_lines_zones_and_waits_but_boxes_without_ids_score_only_zones(site):
    rows = [
        f"{frame_index},{track_id},{','.join(map(str, box))}"
        for frame_index in range(7 * DURATION_SECONDS)
        for track_id, pedestrian in enumerate(PEDESTRIANS)
        if (box := pedestrian.compute_box(frame_index / 7)) and 0 <= box[0] < 768
    ]
    labels_path = write_labels(site, "\n".join(["frame,Track ID,xc,yc,width,height", *rows]))
    result = flows.evaluate("clip.mp4", labels=labels_path, weights="a.json", shapes="shapes.json")
    (line_score,) = result.lines.to_pylist()
    (zone_score,) = result.zones.to_pylist()
    assert (line_score["true_forward"], line_score["true_backward"]) == (5, 1)
    assert line_score["error"] < 0.01
    assert zone_score["true_wait_seconds"] == pytest.approx(8 * 410 / 818, rel=0.05)
    assert zone_score["wait_seconds"] == pytest.approx(zone_score["true_wait_seconds"], rel=0.2)
    assert zone_score["mae"] < 0.5

    labels_path = write_labels(site, "\n".join(["frame,note,xc,yc,width,height", *rows]))
    result = flows.evaluate("clip.mp4", labels=labels_path, weights="a.json", shapes="shapes.json")
    assert (len(result.lines), len(result.zones)) == (0, 1)


def test_equivalent_clicker_sheets_yield_the_same_scores(site):
    site.run_nightly()
    for sheet_text in EQUIVALENT_CLICKER_SHEETS:
        rows = run_with_sheet(site, sheet_text).lines.to_pylist()
        assert [row["weights"] for row in rows] == ["published", "site file"]
        scores = {
            (row["true_forward"], row["true_backward"], round(row["error"], 2)) for row in rows
        }
        assert scores == {(5, 1, 0)}


def test_uncounted_period_is_excluded_and_reported(site):
    result = run_with_sheet(site, "from,to,in,out\n12:00:00,12:00:09,1,2\n12:00:09,12:15,40,40")
    assert result.lines.select(["true_forward", "uncounted_periods"]).to_pylist() == [
        {"true_forward": 2, "uncounted_periods": 1}
    ]
    assert "1 labelled periods of line door are left out" in result.findings[-1]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("0,22,dor,5,1", "row 2: there is no line 'dor'; did you mean 'door'"),
        ("0,12,door,5,1\n10,22,door,5,1", "row 3: its time overlaps that of row 2"),
        ("0,22,door,n/a,1", "row 2: 'n/a' is not a count"),
        ("12.00,12.15,door,5,1", "row 2: it lasts under a second"),
        ("22,0,door,5,1", "row 2: `to` must be after `from`, got 22.0 to 0.0"),
        ("0,22,door,-5,1", "row 2: a count cannot be negative"),
        (f"{NOON + timedelta(hours=1):%F %T},14:00,door,5,1", "row 2: there is no footage"),
    ],
)
def test_invalid_clicker_sheet_is_rejected_with_row_and_reason(site, rows, message):
    with pytest.raises(flows.InputError, match=message):
        run_with_sheet(site, f"from,to,line,forward,backward\n{rows}")


def test_in_and_out_columns_require_a_place(site):
    labels_path = write_labels(site, "from,to,in\n0,22,1")
    with pytest.raises(flows.InputError, match="single inward direction for line 'door'"):
        flows.evaluate("clip.mp4", labels=labels_path, shapes="shapes.json")


def test_clicker_sheet_calibrates_only_the_line_factor(site):
    site.run_nightly()
    person_seconds = site.query_single_row("SELECT sum(person_seconds) FROM daily")
    weights = run_with_sheet(site, "from,to,in,out\n0,22,2,10", "calibrate", out="a.json")
    assert weights.line_factors == {"door": pytest.approx(15 / 9, abs=0.01)}

    flows.recount(site.site_file)
    crossing_count = site.query_single_row(
        "SELECT sum(visitors_in + visitors_out) FROM place_daily"
    )
    assert crossing_count == pytest.approx(10, abs=0.1)
    assert site.query_single_row("SELECT sum(person_seconds) FROM daily") == person_seconds

    refitted_weights = run_with_sheet(site, "from,to,in,out\n0,22,2,10", "calibrate", out="a.json")
    assert refitted_weights.line_factors == weights.line_factors
    with pytest.raises(flows.PeoplecountError, match="the sheet has 99 people over line door"):
        run_with_sheet(site, "from,to,in,out\n0,22,0,99", "calibrate", out="b.json")
