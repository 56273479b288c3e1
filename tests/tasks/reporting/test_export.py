"""Workbook, CSV and Parquet output, as a spreadsheet program reads it."""

import csv
import io
from datetime import date, datetime

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import flows
from flows.cli.query_output import write_query_output
from tasks.reporting.export import EXPORTED_TABLE_NAMES
from tasks.reporting.formats import encode_workbook
from tests.support.synthetic_days import make_line_series, make_pulse, publish_synthetic_days

DAYS = [date(2026, 3, 2), date(2026, 3, 3)]
LINE_NAME = "=Tür"  # not ASCII, and a formula unless it is escaped


@pytest.fixture
def site(site_fixture):
    """Return a site whose store holds `DAYS` for its camera and for an unconfigured camera."""
    root_toml = f"export = 'flat'\nplaces.shop.entrances = 'gate.{LINE_NAME}:forward'"
    camera_toml = f"lines.'{LINE_NAME}' = [[400, 0], [400, 432]]"
    site_fixture.write_site_file(root_toml, camera_toml, timezone="Asia/Kolkata")
    series = make_line_series(make_pulse("10:00", "12:00"), make_pulse("11:00", "13:00"), LINE_NAME)
    for camera in ("gate", "stranger"):
        publish_synthetic_days(site_fixture.store, camera, "Asia/Kolkata", DAYS, series)
    return site_fixture


def read_csv_rows(path):
    return list(csv.DictReader(io.StringIO(path.read_bytes().decode("utf-8-sig"))))


def test_exported_files_have_flat_types_and_reflect_restatements(site):
    export_directory = site.directory / "flat"
    flows.repair(site.site_file)
    place_rows = read_csv_rows(export_directory / "place_daily.csv")
    assert [row["visitors_in"] for row in place_rows] == ["120", "120"]
    assert read_csv_rows(export_directory / "line_hourly.csv")[10] == {
        "camera": "gate", "date": "2026-03-02", "local_time": "2026-03-02 10:00:00",
        "utc_time": "2026-03-02 04:30:00", "line": f"'{LINE_NAME}", "forward": "60",
        "backward": "0", "observed_seconds": "3600", "coverage": "1", "status": "complete",
        "reason": "",
    }  # fmt: skip
    assert (export_directory / "daily.csv").read_bytes().startswith(b"\xef\xbb\xbf")
    for table_name in EXPORTED_TABLE_NAMES:
        for column_type in pq.read_schema(export_directory / f"{table_name}.parquet").types:
            assert not pa.types.is_nested(column_type)
            assert not getattr(column_type, "tz", None)

    flows.withdraw(site.site_file, camera="gate", first=datetime(2026, 3, 3, 11), reason="fog")
    place_table = pq.read_table(export_directory / "place_daily.parquet")
    place_rows = place_table.select(["visitors_in", "is_partial"]).to_pylist()
    assert [tuple(row.values()) for row in place_rows] == [(120, False), (60, True)]
    assert {row["camera"] for row in read_csv_rows(export_directory / "hourly.csv")} == {"gate"}


def test_export_failure_is_reported_without_affecting_counts(site):
    (site.directory / "flat").write_text("a file")
    (problem,) = flows.withdraw(site.site_file, camera="gate", first=DAYS[0], reason="fog").problems
    assert problem.startswith("the export is not up to date")
    assert site.query_single_row("SELECT count(people_mean) FROM daily WHERE camera = 'gate'") == 1


def test_date_range_is_exported_to_one_workbook(site):
    (url,) = flows.export(site.site_file, out="march.xlsx", first=DAYS[1])
    workbook = openpyxl.load_workbook(url)
    header, row = workbook["line_daily"].values
    assert header[:4] == ("camera", "date", "line", "forward")
    assert row[:4] == ("gate", datetime(2026, 3, 3), LINE_NAME, 120)
    assert workbook.sheetnames[0] == "place_daily"


def test_query_workbook_has_native_cell_types_and_no_formulas_or_hyperlinks(site):
    sql = """SELECT '=1+1' AS "=a", 'http://x.example', '007', 1.5, 2::HUGEINT, true, NULL,
        'nan'::DOUBLE, DATE '2026-03-02', TIMESTAMPTZ '2026-03-02 10:00+01', [1], 'a' || chr(7),
        DATE '0001-01-01', 1234567890123456789"""
    write_query_output(sql, site.store, None, "x.XLSX")
    header, row = openpyxl.load_workbook(site.directory / "x.XLSX").active.rows
    assert [cell.value for cell in row] == [
        "=1+1", "http://x.example", "007", 1.5, 2, True, None, None, datetime(2026, 3, 2),
        datetime(2026, 3, 2, 9), "[1]", "a_x0007_", "0001-01-01", "1234567890123456789",
    ]  # fmt: skip
    assert {cell.data_type for cell in (header[0], *row[:3])} == {"s"}
    assert not row[1].hyperlink


def test_table_over_the_worksheet_row_limit_is_rejected():
    with pytest.raises(flows.InputError, match="a sheet holds 1,048,575"):
        encode_workbook({"a": pa.table({"n": pa.nulls(2**20)})})


@pytest.mark.parametrize(
    "write_output",
    [
        lambda site: write_query_output("SELECT 1", site.store, None, "x.xls"),
        lambda site: write_query_output("SELECT 1", site.store, "csv", "x.xlsx"),
        lambda site: write_query_output("SELECT 1", site.store, "table", "x.json"),
        lambda site: flows.report(site.site_file, out="x.pdf"),
        lambda site: flows.export(site.site_file, out="x.csv"),
        lambda site: flows.calibrate("a.mp4", out="x.parquet"),
    ],
)
def test_output_with_the_extension_of_another_format_is_rejected(site, write_output):
    with pytest.raises(flows.InputError, match="under the extension"):
        write_output(site)
    assert not list(site.directory.glob("x.*"))
