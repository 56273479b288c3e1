"""The number of store listings that `prune` and `repair` make."""

from datetime import date, timedelta
from unittest import mock

import pytest

import flows
from tasks.store.store import Store
from tasks.timestamps import iter_days
from tests.support import synthetic_days

FIRST_DAY = date(2025, 1, 1)


@pytest.mark.parametrize("command", ["prune", "repair"])
def test_listing_count_is_independent_of_the_number_of_days(site_fixture, command):
    def measure_listing_count(last_day):
        """Publish the days up to `last_day`, run `command`, and count its `list_days` calls."""
        days = list(iter_days(FIRST_DAY, last_day))
        synthetic_days.publish_synthetic_days(site_fixture.store, "gate", "UTC", days, {})
        with mock.patch.object(
            Store, "list_days", autospec=True, side_effect=Store.list_days
        ) as list_days_spy:
            getattr(flows, command)(site_fixture.site_file)
        return list_days_spy.call_count

    short_history_count = measure_listing_count(FIRST_DAY + timedelta(2))
    long_history_count = measure_listing_count(FIRST_DAY + timedelta(8))
    assert short_history_count == long_history_count > 0
