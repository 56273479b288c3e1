# ruff: noqa: E501  (a query is clearer on one line)
"""Time of queries, reports and maintenance commands on a synthetic year of 50 cameras."""

import shutil
from datetime import date

import numpy as np

from benchmarks.measure import ensure_cached_path, measure_command, time_call
from tasks.commands.rollup_refresh import refresh_rollups
from tasks.config.site import Site
from tasks.store.cameras import lease_camera
from tasks.store.change_detection import mark_days_checked
from tasks.store.store import Store
from tasks.timestamps import iter_days
from tests.support import synthetic_days

CAMERAS = [f"cam{index}" for index in range(50)]
TIMEZONE = "Europe/London"
DAYS = list(iter_days(date(2025, 1, 1), date(2025, 12, 31)))
COPIED_DIRECTORIES = ("cameras", "ledger", "summary", "zone_summary", "zone_passages", "crossings")
QUERIES = {
    "starting, and nothing else": "SELECT 1",
    "visitors by day, against the week before": "SELECT place, date, visitors_in, change FROM place_daily",
    "each place's busiest hour": "SELECT place, arg_max(local_time, visitors_in) FROM place_hourly GROUP BY 1",
    "people inside, by quarter hour": "SELECT local_time::TIME, avg(inside) FROM place_quarter_hourly GROUP BY 1",
    "the mean wait, by hour": "SELECT camera, hour(local_time), avg(mean_wait_seconds) FROM zone_hourly GROUP BY ALL",
    "crossings by hour": "SELECT camera, hour(local_time), sum(forward) FROM line_hourly GROUP BY ALL",
    "time over each limit": "SELECT place, camera, zone, sum(minutes) FROM over_limit GROUP BY ALL",
    "people in view, by day": "SELECT camera, date, people_mean FROM daily",
    "the same from the minutes": "SELECT camera, date, avg(people_mean) FROM summary GROUP BY ALL",
}  # fmt: skip


def create_synthetic_site(directory):
    """Write `site.toml` and a store with DAYS of Poisson counts for CAMERAS into `directory`.

    The first camera's days are published, and copied for the others. Each pair forms a place.
    """
    rng = np.random.default_rng(0)

    def make_poisson_series(mean):
        return lambda local_time: rng.poisson(mean * (8 <= local_time.hour < 20))

    series = synthetic_days.make_line_series(make_poisson_series(2), make_poisson_series(2)) | {
        "people": make_poisson_series(5),
        "zone:queue": make_poisson_series(3),
        "entered:queue": make_poisson_series(1),
        "left:queue": make_poisson_series(1),
    }
    store = directory / "store"
    synthetic_days.publish_synthetic_days(store, CAMERAS[0], TIMEZONE, DAYS, series)
    site_toml = f"store = 'store'\ntimezone = '{TIMEZONE}'\n"
    for index, camera in enumerate(CAMERAS):
        if camera != CAMERAS[0]:
            for directory_name in COPIED_DIRECTORIES:
                source = store / directory_name / f"camera={CAMERAS[0]}"
                shutil.copytree(source, source.with_name(f"camera={camera}"))
        with lease_camera(Store.open_location(store), camera, TIMEZONE) as camera_store:
            mark_days_checked(camera_store, DAYS)
        site_toml += (
            f"[cameras.{camera}]\nfootage = '{camera}'\nlines.door = [[0, 0], [0, 9]]\n"
            "zones.queue = {polygon = [[0, 0], [0, 9], [9, 9]], limit = 9}\n"
        )
        if index % 2:
            entrances = [f"{name}.door:forward" for name in CAMERAS[index - 1 : index + 1]]
            site_toml += (
                f"[places.p{index}]\nentrances = {entrances}\n"
                "hours = '08:00-20:00'\ncapacity = 90\n"
            )
    (directory / "site.toml").write_text(site_toml)


def run_benchmark(footage_directory, work_directory):
    """Yield a table of the time of each operation on the synthetic site, which needs no footage."""
    site = Site(ensure_cached_path("year", create_synthetic_site) / "site.toml")

    def time_command(*arguments):
        # The synthetic cameras are stale and have no footage, which these two commands report.
        exit_codes = (0, 1) if arguments[0] in ("status", "nightly") else (0,)
        return f"{measure_command(*arguments, expected_exit_codes=exit_codes).seconds:.1f}"

    def time_rollup_refresh(**options):
        store = Store.open_location(site.store_url)
        return f"{time_call(refresh_rollups, store, site, CAMERAS, **options):.1f}"

    def generate_rows():
        yield ["adding all of it up, once", time_rollup_refresh(force_rebuild=True)]
        yield ["finding that nothing has changed", time_rollup_refresh()]
        for name, sql in QUERIES.items():
            yield [name, time_command("query", sql, "--store", site.url, "--format", "csv")]
        yield [
            "`export` to a folder",
            time_command("export", site.url, "--out", work_directory / "flat"),
        ]
        last_month = ("--from", str(DAYS[-31]))
        yield [
            "`export` of a month to a workbook",
            time_command("export", site.url, "--out", work_directory / "a.xlsx", *last_month),
        ]
        for name, first_day in (("month", DAYS[-31]), ("year", DAYS[0])):
            date_range = ("--from", str(first_day), "--to", str(DAYS[-1]))
            yield [
                f"a {name}'s report",
                time_command("report", site.url, *date_range, "--out", work_directory / "a.html"),
            ]
        last_week = ("--from", str(DAYS[-8]), "--to", str(DAYS[-1]))
        camera_month = ("--camera", CAMERAS[0], "--from", str(DAYS[-31]), "--to", str(DAYS[-1]))
        for name, arguments in {
            "`status`": ("status", site.url),
            "`nightly --dry-run`": ("nightly", site.url, "--dry-run", *last_week),
            "`nightly` of a week with nothing new": ("nightly", site.url, *last_week),
            "`prune`": ("prune", site.url),
            "`withdraw` of a camera's month": (
                "withdraw",
                site.url,
                *camera_month,
                "--reason",
                "a trial",
            ),
            "`restore` of it": ("restore", site.url, *camera_month),
            "`rename`": ("rename", CAMERAS[1], "other", "--store", site.url),
            "`rename` back": ("rename", "other", CAMERAS[1], "--store", site.url),
        }.items():
            yield [name, time_command(*arguments)]

    yield "A year of 50 cameras and 25 places", ["work", "seconds"], generate_rows()
