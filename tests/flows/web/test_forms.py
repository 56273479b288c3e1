"""The forms of the set-up page, filled by keyboard in a browser."""

from datetime import date

import pytest
from playwright.sync_api import expect

from tasks.config.site import Site
from tests.support.site_fixture import TODAY


@pytest.mark.parametrize("delay_ms", [0, 10])  # saves end after, or among, the keystrokes
def test_place_is_filled_by_keyboard(site_tab, page, delay_ms):
    site_tab.load_step("places")
    site_tab.type_into("Name", "Shop\t40\t\t ", delay_ms=delay_ms)
    site_tab.type_into("Monday", "9-17\t9-18\t9-19\t9-20\t9-21\t10-14\t11-13\t", delay_ms=delay_ms)
    site_tab.type_into("A day on which it is closed", "12252030\n", delay_ms=delay_ms)
    site_tab.type_into("The new place's name", "Constructor\n", delay_ms=delay_ms)

    places = site_tab.read_saved_site()["places"]
    assert Site(site_tab.site_file).places[0].hours.week == [
        [(60 * start, 60 * end)]
        for start, end in ((9, 17), (9, 18), (9, 19), (9, 20), (9, 21), (10, 14), (11, 13))
    ]
    del places["shop"]["hours"]
    assert places["shop"] == {
        "display_name": "Shop",
        "capacity": 40,
        "entrances": ["gate.door:backward", "gate.side:forward"],
        "closed": [date(2030, 12, 25)],
    }
    assert list(places) == ["shop", "constructor"]
    expect(page.get_by_role("status")).to_have_text("Saved")


def test_rejected_hours_stay_reported_while_later_days_are_filled(site_tab, page):
    site_tab.load_step("places")
    site_tab.type_into("Monday", "9-5\t")
    expect(page.get_by_role("alert")).to_contain_text("can be read in two ways")
    site_tab.type_into("Tuesday", "9am-5pm\t")
    assert site_tab.read_saved_site()["places"]["shop"]["hours"] == {"tue": "9am-5pm"}
    expect(page.get_by_role("alert")).to_contain_text("can be read in two ways")
    site_tab.press_keys("Control+z")
    assert "hours" not in site_tab.read_saved_site()["places"]["shop"]


def test_changed_hours_of_a_counted_place_are_listed_with_their_dates(site_tab, page, site_fixture):
    site_tab.replace_site_text(
        "entrances", 'hours = "10:00-17:00"\nhours_on = { 2026-12-24 = "10-14" }\nentrances'
    )
    (site_fixture.store / "place_daily/place=shop/month.parquet").mkdir(parents=True)
    site_tab.load_step("places")
    site_tab.type_into("Monday", "11:00-17:00\t")
    expect(page.get_by_role("row")).to_contain_text(
        [
            f"Before {TODAY:%F}mon-sun 10:00-17:00",
            f"From {TODAY:%F}mon 11:00-17:00; tue-sun 10:00-17:00",
            "On 2026-12-2410:00-14:00",
        ]
    )


def test_zone_and_view_are_filled_by_keyboard(site_tab, page):
    site_tab.load_step("draw")
    site_tab.tab_to(page.get_by_role("button", name="Zone: queue"))
    site_tab.press_keys("Enter")
    site_tab.type_into("Name", "till\t7\t")
    assert site_tab.read_saved_camera()["zones"]["till"]["limit"] == 7

    for text in ("0", "-1", "many"):
        site_tab.type_into("Limit, in people", f"{text}\t")
        expect(page.get_by_role("alert")).to_contain_text(f"give a number above 0, not {text},")
        expect(page.get_by_label("Limit, in people")).to_have_value("7")
        site_tab.press_keys("Shift+Tab")

    site_tab.tab_to(page.get_by_text("Has the camera been moved?"))
    site_tab.press_keys("Enter")
    site_tab.type_into("The new view's start", "030120261145P\n")
    assert str(site_tab.read_saved_camera()["views"][0]["from"]) == "2026-03-01 23:45:00"
    site_tab.tab_to(page.get_by_label("View", exact=True))
    site_tab.press_keys("ArrowUp")
    page.wait_for_url("**view=first")
    expect(page.get_by_label("View", exact=True)).to_be_focused()


def test_cameras_and_run_steps_are_filled_by_keyboard(site_tab, page, site_fixture):
    site_fixture.add_recordings(0, camera="yard")
    site_tab.load_step("cameras")
    site_tab.type_into("Folder or URL", f"{site_fixture.directory}/nas\n\t\tEurope/Oslo\t")
    site_tab.type_into("Name in reports", "Front\t")
    site_tab.tab_to(page.get_by_role("button", name="Add yard"))
    site_tab.press_keys("Enter")
    site_tab.tab_to(page.get_by_role("link", name="Run"))
    site_tab.press_keys("Enter")
    site_tab.type_into("The reports' title", "Mall\tcounts\t1145P", delay_ms=20)

    site = site_tab.read_saved_site()
    values = [site[key] for key in ("timezone", "name", "store", "schedule")]
    assert values == ["Europe/Oslo", "Mall", "counts", "45 23 * * *"]
    assert [camera.get("display_name") for camera in site["cameras"].values()] == ["Front", None]


def test_name_typed_without_enter_is_not_shown_as_saved_and_survives_a_reload(site_tab, page):
    site_tab.load_step("draw")
    site_tab.click_buttons("Line: side")
    site_tab.type_into("Name", "back")
    expect(page.get_by_role("status")).to_contain_text("Not saved yet")
    site_tab.press_keys("PageUp")  # renders the form again
    site_tab.wait_until_ready()
    page.keyboard.type("!")
    typed_name = page.get_by_label("Name").input_value()
    page.reload()
    site_tab.wait_until_ready()
    assert sorted(typed_name) == sorted("back!")
    assert set(site_tab.read_saved_camera()["lines"]) == {"door", typed_name}
    expect(page.get_by_role("alert")).to_be_hidden()
