"""An option that cannot apply to a command's other arguments is rejected, not ignored."""

import pytest

import flows
from tests.support.counted_footage import count_three_recordings, count_undated_recording
from tests.support.site_fixture import (
    NOON,
)

pytestmark = pytest.mark.usefixtures("without_reports")


@pytest.mark.parametrize(
    "option",
    [
        {"store": "x"},
        {"rate": 1},
        {"fps": 7},
        {"start": NOON},
        {"shapes": "x"},
        {"timezone": "Mars/Olympus"},
    ],
)
def test_option_that_conflicts_with_site_file_is_rejected(prepared_site_factory, option):
    counted_site = prepared_site_factory(count_three_recordings)
    (option_name,) = option
    with pytest.raises(flows.InputError, match=f"--{option_name} does not apply with a site"):
        flows.evaluate(counted_site.site_file, **option)


def test_dates_without_site_file_and_duration_for_image_are_rejected(site_fixture):
    undated_path = count_undated_recording(site_fixture)
    with pytest.raises(flows.InputError, match="--from does not apply"):
        flows.evaluate(undated_path, weights=["a.json", "b.json"], first=NOON.date())
    with pytest.raises(flows.InputError, match="--seconds does not apply"):
        flows.render(undated_path, out="a.png", seconds=3)
