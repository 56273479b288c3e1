"""`nightly` counts the days that earlier runs missed, even outside its lookback period."""

from datetime import datetime, timedelta

import pytest

import flows
from tests.support.site_fixture import (
    NOON,
    encode_video_segment,
    write_recording,
)

pytestmark = pytest.mark.usefixtures("without_reports")

HOUR = timedelta(hours=1)


def make_shifted_datetime_class(days_ago):
    """Return a subclass of `datetime` whose `now` is `days_ago` days in the past."""

    class ShiftedDatetime(datetime):
        @classmethod
        def now(cls, tz=None):
            return datetime.now(tz) - timedelta(days_ago)

    return ShiftedDatetime


def test_unmounted_footage_directory_is_reported_and_backfilled_after_remount(
    site_fixture, monkeypatch
):
    site_fixture.write_site_file("lookback_days = 1", footage=["nas", "second"])
    site_fixture.add_recordings(0, start=NOON - 24 * HOUR)
    write_recording(
        site_fixture.directory / f"unmounted/{NOON - 48 * HOUR:%Y-%m-%d/%H}/gate/00.00.mp4",
        encode_video_segment(1),
    )
    for days_ago in (4, 2, 0):
        with monkeypatch.context() as patch:
            patch.setattr("tasks.config.site.datetime", make_shifted_datetime_class(days_ago))
            with pytest.raises(flows.RunFailedError, match="second is missing"):
                site_fixture.run_nightly()
    (site_fixture.directory / "unmounted").rename(site_fixture.directory / "second")
    site_fixture.run_nightly()
    assert site_fixture.query_single_row("SELECT count(*) FROM counts") == 56
