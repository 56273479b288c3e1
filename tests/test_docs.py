"""The docs agree with the code."""

import json
import os
import re
import shutil
import subprocess
from datetime import date, datetime

import numpy as np
import pyarrow as pa
import pytest

import flows
from countcore.geometry.shapes import Shapes
from countcore.vision.frame_quality import Quality
from docs.generate import regenerate_page
from tasks.store.cameras import CameraRecord, get_camera_record_url
from tasks.store.store import Store
from tasks.store.tables import SUMMARY_SCHEMA, ZONE_SUMMARY_SCHEMA
from tests.conftest import require_tool
from tests.support.manual_pages import MANUAL_PAGES, REPOSITORY_ROOT, extract_code_blocks

MINUTES_PER_DAY = 1440


def list_heading_anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return [re.sub("[`,]", "", heading.lower().replace(" ", "-")) for heading in headings]


def write_summary_day(store, camera, day, base_people_count):
    """Write the record of a camera with the tag `station`, and a day of its per-minute tables.

    The count triples from 08:00 to 09:00, and peaks at 08:20. From 01:00 to 01:30 it is null.
    """
    record = CameraRecord(timezone="UTC", tags=["station"])
    store.write_file(get_camera_record_url(store, camera), record.model_dump_json().encode())
    times = np.datetime64(day, "us") + np.arange(MINUTES_PER_DAY) * np.timedelta64(1, "m")
    people_counts = np.full(MINUTES_PER_DAY, float(base_people_count))
    observed_seconds = np.full(MINUTES_PER_DAY, 60.0)
    people_counts[480:540] *= 3
    people_counts[500] += 1
    people_counts[60:90] = np.nan
    observed_seconds[60:90] = 0
    values_by_column = {
        "time": times,
        "local_time": times,
        "zone": ["queue"] * MINUTES_PER_DAY,
        "people_mean": people_counts,
        "person_seconds": 60 * people_counts,
        "observed_seconds": observed_seconds,
    }
    nulls = [None] * MINUTES_PER_DAY
    for table_name, schema in (("summary", SUMMARY_SCHEMA), ("zone_summary", ZONE_SUMMARY_SCHEMA)):
        columns = [
            pa.array(values_by_column.get(field.name, nulls), field.type, from_pandas=True)
            for field in schema
        ]
        store.write_table(
            f"{store.get_directory_url(table_name, camera, day)}/part.parquet",
            pa.table(columns, schema=schema),
        )


@pytest.mark.parametrize("page", MANUAL_PAGES, ids=lambda page: page.name)
def test_page_is_up_to_date_and_its_links_resolve(page):
    text = page.read_text()
    assert regenerate_page(page) == text, "run `make docs`"
    for link in re.findall(r"\]\((?!http)(.*?)\)", text):
        relative_path, _, anchor = link.partition("#")
        target = page.parent / (relative_path or page.name)
        assert target.exists()
        if anchor:
            assert anchor in list_heading_anchors(target)


def test_every_quality_value_is_documented():
    text = (REPOSITORY_ROOT / "docs/tables.md").read_text()
    for name in Quality.list_names():
        assert f"| `{name}` |" in text


def test_shapes_example_is_valid():
    shapes = Shapes.model_validate_json(extract_code_blocks("docs/formats.md", "json")[0])
    assert shapes.zones["queue"].limit == 25


def test_sql_recipes_return_the_expected_rows(tmp_path):
    store = Store.open_location(tmp_path, "create")
    write_summary_day(store, "a", date(2026, 3, 2), 10)
    write_summary_day(store, "a", date(2026, 4, 6), 12)
    write_summary_day(store, "b", date(2026, 3, 2), 1)
    busiest_hour, weekly_profile, minutes_over_limit, gaps, monthly_changes, station_peak = (
        [tuple(row.values()) for row in flows.query(sql, store=tmp_path).to_pylist()]
        for sql in extract_code_blocks("docs/questions.md", "sql")
    )
    assert busiest_hour == [("a", datetime(2026, 4, 6, 8), pytest.approx(36 + 1 / 60))]
    assert weekly_profile[1] == ("a", 1, 1, 11)
    assert [row[3] for row in minutes_over_limit] == [60, 60]
    assert gaps[0] == ("a", datetime(2026, 3, 2, 1), 30)
    assert [row[2] for row in monthly_changes] == [pytest.approx(0.2, abs=1e-4)]
    assert station_peak == [(datetime(2026, 3, 2, 8, 20), 35)]


def test_compose_stack_has_no_default_password_and_binds_only_to_loopback():
    search_path = f"{REPOSITORY_ROOT / '.tools/bin'}{os.pathsep}{os.environ['PATH']}"
    executable = require_tool(
        shutil.which("docker-compose", path=search_path), "docker-compose is not installed"
    )
    required_variables = {"FOOTAGE": "/f", "SITE": "/s"} | dict.fromkeys(
        ["POSTGRES_PASSWORD", "PREFECT_PASSWORD", "S3_ACCESS_KEY", "S3_SECRET_KEY"], "x"
    )

    def run_compose_config(environment):
        command = [
            executable,
            "--env-file",
            os.devnull,
            "-f",
            REPOSITORY_ROOT / "infra/compose.yaml",
            "config",
            "--format",
            "json",
        ]
        return subprocess.run(command, env=environment, capture_output=True, text=True)

    services = json.loads(run_compose_config(required_variables).stdout)["services"].values()
    host_ips = {port["host_ip"] for service in services for port in service.get("ports", [])}
    assert host_ips == {"127.0.0.1"}
    for missing_name in required_variables:
        environment = {
            name: value for name, value in required_variables.items() if name != missing_name
        }
        assert missing_name in run_compose_config(environment).stderr
