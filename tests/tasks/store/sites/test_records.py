"""Several sites in one store, and site files that are moved."""

import json
import re
import shutil
from datetime import timedelta
from pathlib import Path

import pytest

import flows
from countcore.frozen_model import compute_digest
from tests.support.alert_site import LINE_TOML
from tests.support.fault_injection import corrupt_store_files
from tests.support.site_fixture import NOON, encode_video_segment, write_recording

DAY = NOON.date()
PERIOD = {"first": DAY, "last": DAY}


def count_first_site(site):
    """Count camera `gate` of the place `shop`, with an export and a report."""
    site.write_site_file("export = 'flat'\nplaces.shop.entrances = 'gate.door:forward'", LINE_TOML)
    site.add_recordings(0)
    site.run_nightly(**PERIOD)


@pytest.fixture
def site(prepared_site_factory):
    return prepared_site_factory(count_first_site)


def write_second_site(site, *, camera="yard", place="cafe", export="flat2", footage="nas2"):
    """Write `second.toml`, with a recording of its own, and return its path."""
    recording_path = site.directory / f"nas2/{NOON:%Y-%m-%d/%H}/{camera}/00.00.mp4"
    write_recording(recording_path, encode_video_segment(7))
    text = site.site_file.read_text()
    for old, new in {"gate": camera, "shop": place, "flat": export, "nas": footage}.items():
        text = re.sub(rf"\b{old}\b", new, text)
    path = site.directory / "second.toml"
    path.write_text(text)
    return path


def read_outputs(site):
    """Return the content of each file of the store and the export by path, without the leases."""
    paths = (path for name in ("store", "flat") for path in (site.directory / name).rglob("*"))
    return {
        path: path.read_bytes() for path in paths if path.is_file() and "_locks" not in path.parts
    }


def query_names(store, column, table):
    return set(flows.query(f"SELECT {column} FROM {table}", store=store)[column].to_pylist())


# Each flow is looked up when it is called, so that the fixture's inline version runs.
COMMANDS = {
    "nightly": lambda path: flows.nightly(path, **PERIOD),
    "preview": flows.preview,
    "recount": lambda path: flows.recount(path),
    "repair": lambda path: flows.repair(path),
    "report": flows.report,
    "prune": lambda path: flows.prune(path, points_older_than=0, delete=True),
    "rename": lambda path: flows.rename("gate", "porch", store=path),
    "withdraw": lambda path: flows.withdraw(path, camera="gate", first=DAY, reason="fog"),
    "restore": lambda path: flows.restore(path, camera="gate", first=DAY),
}
READ_ONLY_COMMANDS = {
    "export": lambda path: flows.export(path, out="flat2"),
    "query": lambda path: flows.query("FROM crossings", store=path),
    "status": flows.status,
    "evaluate": lambda path: flows.evaluate(path),
}


@pytest.mark.parametrize(
    ("place", "footage"), [("cafe", "nas2"), ("shop", "nas2"), ("cafe", "nas")]
)
def test_second_site_with_the_same_camera_name_changes_nothing(site, place, footage):
    second_path = write_second_site(site, camera="gate", place=place, footage=footage)
    outputs_before = read_outputs(site)
    for name, command in (COMMANDS | (READ_ONLY_COMMANDS if footage == "nas2" else {})).items():
        with pytest.raises(flows.PeoplecountError, match=r"belongs to the site .*site\.toml"):
            command(second_path)
        assert read_outputs(site) == outputs_before, name
    assert not (site.directory / "flat2").exists()


def test_second_site_has_its_own_rows_and_reports(site):
    second_path = write_second_site(site)
    outputs_before = read_outputs(site)
    for name in ("nightly", "recount", "repair", "report", "prune"):
        COMMANDS[name](second_path)
    with pytest.raises(flows.InputError, match="camera gate of this store belongs to"):
        COMMANDS["rename"](second_path)
    assert outputs_before.items() <= read_outputs(site).items()
    assert len(list(site.store.glob("reports/latest*.html"))) == 2

    for table in ("crossings", "cameras", "daily", "recordings", "points"):
        assert query_names(site.site_file, "camera", table) == {"gate"}
    assert query_names(second_path, "camera", "summary") == {"yard"}
    assert query_names(second_path, "place", "place_daily") == {"cafe"}
    assert query_names(second_path, "place", "over_limit") == set()
    assert query_names(site.store, "place", "place_daily") == {"shop", "cafe"}

    first_report = Path(flows.report(site.site_file))
    assert (site.store / "reports/latest.html").read_bytes() == first_report.read_bytes()


def test_second_site_does_not_show_what_the_first_has_removed(site):
    site.write_site_file(cameras=["porch"])
    flows.repair(site.site_file)
    second_path = write_second_site(site, camera="yard")
    second_path.write_text(second_path.read_text().replace("porch", "yard"))
    for column, table, name in [
        ("camera", "daily", "gate"),
        ("place", "place_restatements", "shop"),
    ]:
        assert query_names(site.site_file, column, table) == {name}
        assert query_names(second_path, column, table) == set()


@pytest.mark.parametrize("store", ["store", "store2"])
def test_second_site_cannot_overwrite_the_export(site, store):
    second_path = write_second_site(site, export="flat")
    second_path.write_text(second_path.read_text().replace("'store'", repr(store)))
    outputs_before = read_outputs(site)
    for command in (COMMANDS["nightly"], lambda path: flows.export(path, out="flat")):
        with pytest.raises(flows.PeoplecountError, match=r"export of the site .*site\.toml"):
            command(second_path)
    assert outputs_before.items() <= read_outputs(site).items()


def test_second_site_cannot_overwrite_the_exported_workbook(site):
    site.site_file.write_text(site.site_file.read_text().replace("'flat'", "'flat.xlsx'"))
    flows.repair(site.site_file)
    with pytest.raises(flows.InputError, match=r"export of the site .*site\.toml"):
        flows.export(write_second_site(site), out="flat.xlsx")


def test_second_site_keeps_the_corrupt_record_and_the_rollups_of_the_first(site):
    corrupt_store_files(site.store, "sites")
    outputs_before = read_outputs(site)
    COMMANDS["nightly"](write_second_site(site))
    assert outputs_before.items() <= read_outputs(site).items()
    flows.repair(site.site_file)
    assert query_names(site.store, "place", "places") == {"shop", "cafe"}


@pytest.mark.parametrize("move", ["renamed", "copied", "with its footage"])
def test_moved_site_file_keeps_its_places_export_and_latest_report(site, move):
    new_path = site.directory / "new.toml"
    if move == "with its footage":
        new_path = site.directory / "new/site.toml"
        new_path.parent.mkdir()
        for name in ("nas", "a.json"):
            (site.directory / name).rename(new_path.parent / name)
        text = site.site_file.read_text()
        new_path.write_text(text.replace("'store'", "'../store'").replace("'flat'", "'../flat'"))
    else:
        shutil.copy(site.site_file, new_path)
    if move != "copied":
        site.site_file.unlink()
    assert query_names(new_path, "place", "place_daily") == {"shop"}
    (site.store / "reports/latest.html").unlink()
    result = COMMANDS["nightly"](new_path)
    assert (result.cameras[0].frames, result.warnings) == (0, [])
    assert [path.name for path in site.store.glob("reports/latest*")] == ["latest.html"]
    assert len(list((site.store / "sites").iterdir())) == 1


def test_camera_can_move_to_another_site_without_affecting_its_other_places(site):
    second_path = write_second_site(site)
    second_text = second_path.read_text()
    second_path.write_text(
        f"{second_text}[cameras.porch]\nfootage = 'nas3'\nlayout = 'frigate'\nweights = 'a.json'"
    )
    flows.repair(second_path)
    porch_toml = second_path.read_text().removeprefix(second_text)
    second_path.write_text(second_text)
    site.site_file.write_text(site.site_file.read_text() + porch_toml)
    assert flows.repair(site.site_file).warnings == []
    assert query_names(site.site_file, "camera", "cameras") == {"gate", "porch"}
    assert query_names(site.store, "place", "places") == {"shop", "cafe"}


def test_site_keeps_its_place_until_it_runs_again_after_handing_over_its_camera(site):
    second_path = write_second_site(site, camera="gate", footage="nas")
    site.write_site_file(cameras=["porch"])
    assert flows.repair(second_path).warnings == []
    assert query_names(site.store, "place", "place_daily") == {"shop", "cafe"}
    (warning,) = flows.repair(site.site_file).warnings
    assert warning.startswith("place shop")
    assert query_names(site.store, "place", "place_daily") == {"cafe"}


def test_owner_recovers_from_the_record_that_format_2_wrote_for_a_refused_site(site):
    write_second_site(site, camera="gate")
    (record_path,) = (site.store / "sites").iterdir()
    refused_record = record_path.read_text().replace("site.toml", "second.toml")
    record_path.unlink()
    refused_path = record_path.with_stem(compute_digest("../second.toml"))
    refused_path.write_text(refused_record.replace('"shop"', '"cafe"'))
    assert flows.repair(site.site_file).warnings == []
    assert query_names(site.store, "place", "place_daily") == {"shop"}


def test_site_record_without_a_report_suffix_keeps_latest_html(site):
    (record_path,) = (site.store / "sites").iterdir()
    record = json.loads(record_path.read_text())
    record_path.write_text(json.dumps({key: record[key] for key in ("path", "places", "cameras")}))
    latest_before = (site.store / "reports/latest.html").read_bytes()
    COMMANDS["nightly"](write_second_site(site))
    assert (site.store / "reports/latest.html").read_bytes() == latest_before


@pytest.mark.parametrize("command", [flows.withdraw, flows.restore])
@pytest.mark.parametrize("day", [DAY, DAY + timedelta(1)], ids=["counted", "not yet counted"])
def test_site_camera_cannot_be_withdrawn_or_restored_through_the_store(site, command, day):
    outputs_before = read_outputs(site)
    with pytest.raises(flows.InputError, match=r"give .*site\.toml instead of --store"):
        command(store=site.store, camera="gate", first=day, reason="fog")
    assert read_outputs(site) == outputs_before


def test_camera_removed_from_its_site_file_can_be_withdrawn_through_the_store(site):
    site.write_site_file(cameras=["yard"])
    flows.withdraw(store=site.store, camera="gate", first=DAY, reason="fog")
    assert site.query_single_row("SELECT count(people) FROM counts") == 0


def test_report_on_chosen_or_earlier_days_does_not_replace_latest_html(site):
    latest_path = site.store / "reports/latest.html"
    latest_before = latest_path.read_bytes()
    old_day = DAY - timedelta(40)
    site.add_recordings(1, start=NOON - timedelta(40))
    site.run_nightly(first=old_day, last=old_day)
    flows.report(site.site_file, first=old_day, last=old_day + timedelta(5))
    flows.report(site.site_file, first=DAY)
    assert latest_path.read_bytes() == latest_before
    assert Path(flows.report(site.site_file)).read_bytes() == latest_path.read_bytes()
