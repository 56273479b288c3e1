"""The daily digest: a site's results for one day, as plain text."""

from datetime import date

from tasks.analysis.query import QueryScope, StoreDatabase
from tasks.config.site import Site
from tasks.formatting import format_duration
from tasks.reporting.figures import format_total, list_faults, mark_unreliable
from tasks.rollups.status import Status
from tasks.store.store import Store

_PLACES_SQL = "FROM place_daily JOIN places USING (place) ORDER BY place"


def build_daily_digest(site: Site, day: date) -> list[str]:
    """Return one line of text for each place of `site` on `day`, and then one for each camera.

    A retired camera without counts is omitted.
    """
    database = StoreDatabase(
        Store(site.store_url), QueryScope(list(site.keys.cameras), {day}), site
    )
    lines = [_format_place_line(row) for row in database.run_query(_PLACES_SQL).to_pylist()]
    row_by_camera = {row["camera"]: row for row in database.run_query("FROM daily").to_pylist()}
    for camera in site.get_cameras():
        row = row_by_camera.get(camera.name)
        name = camera.display_name or camera.name
        if row and row["people_mean"] is not None:
            text = (
                f"{row['people_mean']:.1f} people in view on average, and "
                f"{row['people_peak']:.0f} at most, in {row['observed_seconds'] / 3600:.1f} h"
            )
            lines.append(f"{name}: {mark_unreliable(text, row['status'])}.")
        elif row and row["status"] == Status.UNRELIABLE:
            lines.append(f"{name}: unreliable, so no figure is given.")
        elif not (camera.retirement_date and camera.retirement_date <= day):
            lines.append(f"{name}: nothing was counted.")
    return lines


def _format_place_line(row: dict) -> str:
    """Return the digest's line for one `row` of _PLACES_SQL."""
    status, faults_text = row["status"], "; ".join(list_faults(row["reason"]))
    if row["visitors_in"] is None:
        text = "nothing was counted" if status == Status.PARTIAL else format_total(None, status)
        return f"{row['display_name']}: {text}{f' ({faults_text})' if faults_text else ''}."
    phrases = [format_total(row["visitors_in"], status, "visitors")]
    if status == Status.PARTIAL:
        phrases[0] += (
            f" (only {row['coverage']:.1%} of the opening hours were counted; {faults_text})"
        )
    if row["change"] is not None:
        phrases.append(f"{row['change']:+z.0%} on the week before")
    if row["inside_peak"] is not None:
        peak_text = f"{row['inside_peak']:.0f} inside at most"
        phrases.append(f"{peak_text} while every door was counted" if faults_text else peak_text)
    if row["mean_stay_seconds"] is not None:
        phrases.append(f"a mean stay of {format_duration(row['mean_stay_seconds'])}")
    return f"{row['display_name']}: {', '.join(phrases)}."
