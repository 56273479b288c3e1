"""`evaluate` on a site without labels, which previews `recount`."""

import json
import re
import shutil
from datetime import timedelta
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import flows
from tasks.config.user_files import load_weights, save_json
from tests.support.site_fixture import NOON
from tests.support.two_door_site import FIRST_NOON, count_two_door_site, write_two_door_site

pytestmark = pytest.mark.usefixtures("without_reports")

OCCUPANCY_SQL = """sum(person_seconds) AS person_seconds, sum(observed_seconds) AS observed_seconds,
    sum(person_seconds) / sum(observed_seconds) AS people_mean, max(people_peak) AS people_peak"""
FIGURE_QUERIES = [
    f"SELECT 'camera' AS kind, camera, camera AS name, {OCCUPANCY_SQL} FROM summary",
    f"SELECT 'zone' AS kind, camera, zone AS name, {OCCUPANCY_SQL} FROM zone_summary",
    """SELECT 'zone' AS kind, camera, zone AS name, sum(entries) AS entries, sum(exits) AS exits
        FROM zone_passages""",
    """SELECT 'line' AS kind, camera, line AS name, sum(forward) AS forward,
        sum(backward) AS backward, sum(observed_seconds) AS observed_seconds FROM crossings""",
    """SELECT 'place' AS kind, NULL AS camera, place AS name, sum(visitors_in) AS visitors_in,
        sum(visitors_out) AS visitors_out, max(inside_peak) AS inside_peak FROM place_daily""",
]


@pytest.fixture
def site(prepared_site_factory):
    return prepared_site_factory(count_two_door_site)


def query_published_figures(site, condition="true"):
    """Return the non-null published figures, by (kind, camera, name, measure)."""
    return {
        (row["kind"], row["camera"], row["name"], measure): value
        for sql in FIGURE_QUERIES
        for row in site.query_rows(f"{sql} WHERE {condition} GROUP BY ALL")
        for measure, value in list(row.items())[3:]
        if value is not None
    }


def get_previewed_figures(result, column, weights="site file"):
    """Return the non-null values in `column` of `result.changes`, keyed like the published ones."""
    return {
        (row["kind"], row["camera"], row["name"], row["measure"]): row[column]
        for row in result.changes.to_pylist()
        if row["weights"] == weights and row[column] is not None
    }


@pytest.mark.parametrize(
    "site_changes",
    [
        {"weights": "b.json"},
        {"door_x": 300, "extra_toml": "lines.aisle = [[600, 0], [600, 432]]"},
        {"weights": "b.json", "extra_toml": "records = 'motion'"},
    ],
    ids=["weights", "lines", "motion"],
)
def test_preview_equals_the_figures_that_recount_publishes(site, site_changes):
    old_figures, old_tables = query_published_figures(site), site.read_tables()
    write_two_door_site(site, **site_changes)
    shutil.rmtree(site.directory / "nas")
    result = flows.evaluate(site.site_file)
    assert site.read_tables() == old_tables
    assert not list(site.store.glob("_tmp/staging*"))

    flows.recount(site.site_file)
    new_figures = query_published_figures(site)
    assert new_figures != pytest.approx(old_figures)
    assert get_previewed_figures(result, "old") == pytest.approx(old_figures, rel=1e-12)
    assert get_previewed_figures(result, "new") == pytest.approx(new_figures, rel=1e-12)


def test_weights_that_change_only_crossings_are_reported_for_lines_and_places(site):
    weights = json.loads(Path("a.json").read_text()) | {"line_factors": {"door": 0.91}}
    Path("c.json").write_text(json.dumps(weights))
    write_two_door_site(site, weights="c.json")
    result = flows.evaluate(site.site_file)
    place_finding, *line_findings = result.findings
    assert re.match(r"Place shop: .* visitors in from [\d.]+ to [\d.]+ \(-9\.0%\)", place_finding)
    assert [text.partition(":")[0] for text in line_findings] == [
        "Line gate.door",
        "Line back.door",
    ]
    assert [table.header[0] for table in result.tables] == ["place", "line", "zone", "camera"]
    assert result.tables[0].rows[0][-2:] == ["-9.0%", "partial"]
    report_path = Path(result.report)
    assert place_finding in report_path.read_text()
    assert pq.read_table(report_path.with_name("changes.parquet")) == result.changes


def test_preview_of_one_camera_and_day_keeps_the_other_entrance_as_published(site):
    options = {"camera": "gate", "first": NOON.date(), "last": NOON.date()}
    result = flows.evaluate(site.site_file, weights=["a.json", "b.json"], **options)
    assert "No figure of gate changes with a.json." in result.findings
    write_two_door_site(site, weights="b.json")
    flows.recount(site.site_file, **options)
    figures = query_published_figures(site, f"date = '{NOON.date()}'")
    expected_figures = {key: value for key, value in figures.items() if key[1] != "back"}
    assert get_previewed_figures(result, "new", "b.json") == pytest.approx(expected_figures)
    estimates = pq.read_table(Path(result.report).with_name("estimates.parquet")).to_pydict()
    published, unchanged, doubled = estimates["people"]
    assert (unchanged, doubled) == pytest.approx((published, 2 * published), abs=1e-3)
    assert estimates["time"] == [NOON] * 3
    assert estimates["seconds"] == [0] * 3


def test_preview_reports_days_that_recount_leaves_because_points_are_pruned(site):
    flows.prune(site.site_file, points_older_than=3, delete=True)
    write_two_door_site(site, weights="b.json")
    result = flows.evaluate(site.site_file)
    assert any(f"of {FIRST_NOON.date()} have no points" in text for text in result.findings)
    flows.recount(site.site_file)
    assert get_previewed_figures(result, "new") == pytest.approx(query_published_figures(site))


def test_camera_that_cannot_be_read_fails_the_run_and_the_others_are_previewed(site):
    next(site.store.glob("crossings/camera=back/*/part.parquet")).write_bytes(b"damaged")
    write_two_door_site(site, weights="b.json")
    with pytest.raises(flows.RunFailedError, match=r"back: .* is damaged") as exc_info:
        flows.evaluate(site.site_file)
    assert {*exc_info.value.result.changes["camera"].to_pylist()} == {"gate"}


def test_unreliable_weights_are_previewed_without_figures(site):
    weights = load_weights("a.json")
    save_json("c.json", weights.replace(fit=weights.fit.replace(label_source="nothing")))
    write_two_door_site(site, weights="c.json")
    result = flows.evaluate(site.site_file)
    assert result.findings[0].endswith("to no count. Status: partial to unreliable.")
    assert not any(get_previewed_figures(result, "new").values())


def test_weights_option_needs_one_camera(site):
    with pytest.raises(flows.InputError, match="name it with --camera: gate, back"):
        flows.evaluate(site.site_file, weights="b.json")


def test_days_without_counts_are_reported(site):
    result = flows.evaluate(site.site_file, last=FIRST_NOON.date() - timedelta(days=1))
    assert result.findings == [
        f"{camera}: nothing is counted on those days" for camera in ("gate", "back")
    ]


def test_weights_are_compared_on_footage_that_is_not_counted_yet(site_fixture):
    site_fixture.add_recordings(0)
    result = flows.evaluate(site_fixture.site_file, weights=["a.json", "b.json"], first=NOON.date())
    assert re.search(r"b\.json counts \+[1-9]\S+ people against a\.json", result.findings[0])


def test_preview_curve_breaks_on_the_day_without_footage(site):
    html = Path(flows.evaluate(site.site_file, camera="gate").report).read_text()
    paths = dict(re.findall(r'<path class="(c0[^"]*)" d="([^"]*)"', html))
    assert (paths["c0"], paths["c0 dots"].count("M")) == ("", 2)
