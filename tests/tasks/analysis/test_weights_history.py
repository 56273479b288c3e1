"""The `weights` view of `query`."""

from contextlib import suppress
from datetime import timedelta
from pathlib import Path

import pytest

import flows
from tasks.config.user_files import load_weights
from tests.support.site_fixture import NOON

pytestmark = pytest.mark.usefixtures("without_reports")

ONE_DAY = timedelta(days=1)
USAGE_SQL = "SELECT id, first_day, last_day, published_days, is_current FROM weights"


def test_replaced_weights_are_listed_with_a_file_that_restores_their_counts(site_fixture):
    site_fixture.add_recordings(0, start=NOON - ONE_DAY)
    site_fixture.add_recordings(0)
    site_fixture.run_nightly()
    old_tables = site_fixture.read_tables()
    old_id, new_id = (load_weights(name).id for name in ("a.json", "b.json"))
    Path("a.json").unlink()
    site_fixture.write_site_file(weights="b.json")
    flows.recount(site_fixture.site_file, first=NOON.date())
    assert [tuple(row.values()) for row in site_fixture.query_rows(USAGE_SQL)] == [
        (old_id, (NOON - ONE_DAY).date(), NOON.date(), 1, False),
        (new_id, NOON.date(), NOON.date(), 1, True),
    ]

    flows.recount(site_fixture.site_file)
    (row,) = site_fixture.query_rows("FROM weights WHERE NOT is_current")
    assert (row["camera"], row["origin"], row["published_days"]) == ("gate", "file", 0)
    site_fixture.write_site_file(weights=row["file"])
    flows.recount(site_fixture.site_file)
    assert site_fixture.read_tables() == old_tables

    Path(site_fixture.store, "weights", f"{new_id}.json").write_text("damaged")
    assert site_fixture.query_single_row("SELECT id FROM weights WHERE file IS NULL") == new_id


def test_weights_that_a_camera_calibrated_itself_are_automatic(site_fixture):
    site_fixture.write_site_file("detector = 'none'", weights=None)
    site_fixture.add_recordings(0, 1)
    with suppress(flows.RunFailedError):  # A count without a detector may be distrusted.
        site_fixture.run_nightly()
    origin, model, path = site_fixture.query_single_row(
        "SELECT origin, model, file FROM weights WHERE is_current"
    )
    assert (origin, model) == ("automatic", load_weights(path).model.name)
