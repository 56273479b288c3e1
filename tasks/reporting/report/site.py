"""Assembly of a site's report from its chapters, and the writing of its files."""

import logging
import re
from collections.abc import Sequence
from datetime import date, datetime

from tasks import files
from tasks.config.camera import Camera
from tasks.config.file_extensions import check_file_extension
from tasks.config.site import Site
from tasks.files import Location
from tasks.reporting.pages.page import Chapter, Page, Section
from tasks.reporting.report import cameras, faults, places
from tasks.reporting.report.period import ReportPeriod, format_report_date
from tasks.store.sites.records import resolve_sites
from tasks.store.store import CorruptFilesError, Store
from tasks.timestamps import DateRange

log = logging.getLogger("peoplecount")


def write_site_report(
    store: Store,
    site: Site,
    camera_name: str | None,
    date_range: DateRange,
    output_location: Location | None = None,
    *,
    updates_latest: bool = True,
) -> str:
    """Write the HTML report on `date_range` for one camera, or all if None, and return its URL.

    Without `output_location`, it goes to the store's `reports/`, named by its dates and by
    `camera_name` or the site's suffix. With `updates_latest`, a report on the whole site is also
    written as `latest<suffix>.html`, unless another ends on a later day.
    """
    check_file_extension(output_location or "", "html")
    site_suffix = resolve_sites(store, site, is_read_only=bool(output_location)).own.report_suffix
    html = _build_page(store, site, site.get_cameras(camera_name), date_range).render_html()
    if output_location:
        files.write_file(url := files.resolve_url(output_location), html)
        return url
    suffix = f"_{camera_name}" if camera_name else site_suffix or ""
    url = store.build_url("reports", f"{date_range[0]}_{date_range[1]}{suffix}.html")
    store.write_file(url, html)
    if updates_latest and not camera_name and not _has_later_report(store, suffix, date_range[1]):
        store.write_file(store.build_url("reports", f"latest{suffix}.html"), html)
    return url


def _has_later_report(store: Store, suffix: str, last_day: date) -> bool:
    """Return whether the store has a latest report with `suffix`, and one beyond `last_day`."""
    file_names = [entry.name for entry in files.list_directory(store.build_url("reports"))]
    pattern = re.compile(rf"[\d-]{{10}}_([\d-]{{10}}){re.escape(suffix)}\.html")
    return f"latest{suffix}.html" in file_names and any(
        match[1] > last_day.isoformat() for name in file_names if (match := pattern.fullmatch(name))
    )


def _build_page(
    store: Store, site: Site, selected_cameras: Sequence[Camera], date_range: DateRange
) -> Page:
    """Return the report, retrying without each corrupt file that a query finds.

    The page lists the excluded files, so one camera's corrupt file does not block the others.
    """
    corrupt_urls: list[str] = []
    while True:
        try:
            period = ReportPeriod(store, site, selected_cameras, date_range, corrupt_urls)
            chapters = _build_chapters(period, corrupt_urls)
            break
        except CorruptFilesError as error:
            if set(error.urls) <= set(corrupt_urls):
                raise
            corrupt_urls = list(dict.fromkeys([*corrupt_urls, *error.urls]))
    if corrupt_urls:
        log.warning("the report leaves out damaged files: %s", ", ".join(corrupt_urls))
    dates_text = " to ".join(
        format_report_date(day, include_year=True) for day in dict.fromkeys(date_range)
    )
    now = datetime.now(site.tzinfo)
    subtitle = f"{dates_text}, in local time. Written on {format_report_date(now)} at {now:%H:%M}."
    return Page(site.keys.name, subtitle, chapters)


def _build_chapters(period: ReportPeriod, corrupt_urls: Sequence[str]) -> list[Chapter]:
    """Return the summary, a chapter per place and per camera, and one on any missing data."""
    summary_sections = [
        *places.build_place_summary_sections(period),
        faults.build_alerts_section(period),
        *cameras.build_camera_summary_sections(period),
    ]
    if corrupt_urls:
        text = "These files are damaged, and are left out. peoplecount repair writes them again."
        summary_sections.insert(
            0, Section("Incomplete", text, messages=corrupt_urls, style="warning")
        )
    return [
        Chapter(summary_sections),
        *(places.build_place_chapter(period, place) for place in period.places),
        *(cameras.build_camera_chapter(period, camera) for camera in period.cameras),
        *faults.build_missing_data_chapters(period),
    ]
