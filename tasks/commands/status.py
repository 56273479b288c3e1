"""The `status` command, which reports the state of each camera of a site."""

from datetime import datetime, timedelta
from itertools import chain, islice

import numpy as np

from countcore.time_units import MINUTE_US
from tasks.analysis import alerts, health
from tasks.analysis.entrance_alerts import EntranceAlert, find_entrance_alerts
from tasks.analysis.shape_alerts import check_shape_placement
from tasks.commands.results import Findings
from tasks.config.camera import Camera
from tasks.config.site import Site
from tasks.formatting import format_number
from tasks.reporting.pages.page import Table
from tasks.rollups.coverage import read_unfinished_day
from tasks.store.sites.records import resolve_sites
from tasks.store.store import CameraStore, Store, StoreFileError
from tasks.timestamps import ONE_DAY, iter_days, to_timestamp_us

_HEADER = ["camera", "state", "last counted", "weights", "flags", "coverage"]
_MAX_LOOKBACK_DAYS = 31  # This limits the search for the last day with opening hours.


def get_status(site: Site) -> Findings:
    """Return the state, last counted time, weights id, flags and coverage of each camera of `site`.

    The coverage is that of the last complete day with opening hours. Drift is a note; staleness,
    low coverage, unreliable counts, a fault of an entrance and corrupt files are problems.
    """
    resolve_sites(Store(site.store_url), site)  # This raises if another site owns a camera.
    rows = []
    notes = list[str]()
    problems = list[str]()
    try:
        entrance_alerts = _find_current_entrance_alerts(site)
    except StoreFileError as error:
        entrance_alerts = []
        problems.append(f"the places cannot be checked: {error}")
    for camera in site.get_cameras():
        store = CameraStore(Store(site.store_url), camera.name, site.tzinfo)
        try:
            cells, messages = _get_camera_status(
                store, camera, timedelta(hours=site.keys.stale_hours)
            )
        except StoreFileError as error:
            cells = ["damaged", "", "", "", format_number(None)]
            messages = [f"{camera.name}: {error}"]
        (notes if cells[0] == "drifted" else problems).extend(messages)
        for alert in entrance_alerts:
            if alert.camera == camera.name:
                (problems if alert.is_certain else notes).append(f"{camera.name}: {alert.message}")
                cells[0] = alert.state if cells[0] in ("ok", "drifted", "no footage") else cells[0]
        rows.append([camera.name, *cells])
    return Findings(Table(_HEADER, rows, text_column_count=5), notes, problems)


def _find_current_entrance_alerts(site: Site) -> list[EntranceAlert]:
    """Return the alerts on the entrances of `site` that are not known to be over."""
    today = datetime.now(site.tzinfo).date()
    days = set(iter_days(today - _MAX_LOOKBACK_DAYS * ONE_DAY, today))
    entrance_alerts = find_entrance_alerts(Store(site.store_url), site, site.get_cameras(), days)
    return [alert for alert in entrance_alerts if alert.is_current]


def _get_camera_status(
    store: CameraStore, camera: Camera, stale_timeout: timedelta
) -> tuple[list[str], list[str]]:
    """Return the cells of the status row of `camera`, after its name, and its messages.

    A camera is stale if it was never counted, or if it has opening hours after its last counted
    minute that are older than `stale_timeout`.
    """
    now = datetime.now(store.tzinfo)
    unfinished_day = read_unfinished_day(store.root, store.name, store.tzinfo)
    recent_records = list(islice(health.iter_day_health_reversed(store, camera), 2))

    def iter_records() -> chain[health.DayHealth]:
        return chain(recent_records, health.iter_day_health_reversed(store, camera))

    last_counted_record = next(
        (record for record in iter_records() if record.last_counted_time), None
    )
    past_records = (
        record
        for record in islice(iter_records(), _MAX_LOOKBACK_DAYS)
        if record.day < unfinished_day
    )
    open_records = (record for record in past_records if any(record.is_open))
    coverage_records = list(islice(open_records, 1)) or recent_records[:1]
    coverage = coverage_records[0].coverage.fraction if coverage_records else None
    unfinished_records = [record for record in recent_records if record.day >= unfinished_day]
    last_counted_time = last_counted_record and last_counted_record.last_counted_time
    last_counted_text = f"{last_counted_time:%Y-%m-%d %H:%M}" if last_counted_time else "never"

    state, messages = "ok", []
    if camera.retirement_date and camera.retirement_date <= now.date():
        state = "retired"
    elif not last_counted_time or _has_open_minutes(
        store, camera, last_counted_time, now - stale_timeout
    ):
        state = "stale"
        messages = [f"{camera.name} is stale: last counted {last_counted_text}"]
    elif last_counted_record and last_counted_record.is_unreliable:
        state = "unreliable"
        unreliable_alerts = alerts.describe_unreliable_counts([last_counted_record])
        messages = [f"{camera.name}: {alert}" for alert in unreliable_alerts]
    elif shape_problems := check_shape_placement(store, camera).problems:
        state = "needs redrawing"
        messages = [f"{camera.name}: {problem}" for problem in shape_problems]
    elif coverage_alerts := alerts.describe_low_coverage(
        [*coverage_records, *reversed(unfinished_records)], camera
    ):
        state = "low coverage"
        messages = [f"{camera.name}: {alert}" for alert in coverage_alerts]
    elif drift_alerts := health.describe_drift(store, store.list_days("audit")[-1:]):
        state = "drifted"
        messages = [f"{camera.name}: {alert}" for alert in drift_alerts]
    elif coverage == 0:  # This is no problem, since it has passed the `min_coverage` check.
        state = "no footage"
    flags_text = ", ".join(sorted({flag for record in recent_records for flag in record.all_flags}))
    return [
        state,
        last_counted_text,
        (last_counted_record and last_counted_record.weights_id) or "",
        flags_text,
        format_number(coverage, ".0%"),
    ], messages


def _has_open_minutes(store: CameraStore, camera: Camera, after: datetime, until: datetime) -> bool:
    """Return whether `camera` has opening hours in a minute strictly between the two times."""
    minute_starts_us = np.arange(
        to_timestamp_us(after, store.tzinfo) + MINUTE_US,
        to_timestamp_us(until, store.tzinfo),
        MINUTE_US,
    )
    return bool(
        len(minute_starts_us) and camera.is_any_place_open(minute_starts_us, store.tzinfo).any()
    )
