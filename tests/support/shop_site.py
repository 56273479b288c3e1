"""A site with one place, whose rollups are computed from synthetic days with known values."""

from datetime import date

from tests.support.synthetic_days import make_line_series, make_pulse, publish_synthetic_days

TIMEZONE = "Europe/Berlin"
MONDAY = date(2026, 3, 2)
SHAPES_TOML = """lines.door = [[400, 0], [400, 432]]
zones.queue = {polygon = [[0, 0], [384, 0], [384, 432]], limit = 4}"""
ONE_ENTRANCE_TOML = 'entrances = ["front.door:forward"]'
TWO_ENTRANCES_TOML = 'entrances = ["front.door:forward", "side.door:backward"]'
NO_CROSSINGS = make_pulse("", "")
# 240 visitors enter over two hours, and each leaves 30 minutes later.
HALF_HOUR_STAYS = make_line_series(make_pulse("10:00", "12:00", 2), make_pulse("10:30", "12:30", 2))


def configure_shop(site, place_toml):
    """Write a site file with the cameras `front` and `side`, and `place_toml` as place `shop`."""
    site.write_site_file(camera_toml=SHAPES_TOML, cameras=["front", "side"], timezone=TIMEZONE)
    site.site_file.write_text(f"{site.site_file.read_text()}[places.shop]\n{place_toml}\n")


def publish_days(site, days, series, camera="front", **options):
    publish_synthetic_days(site.store, camera, TIMEZONE, days, series, **options)


def query_rollup(site, columns, table="place_daily", where="true"):
    """Return the selected rows of `table` as sorted tuples, with floats rounded to two decimals."""
    rows = site.query_rows(f"SELECT {columns} FROM {table} WHERE {where} ORDER BY ALL")
    return [
        tuple(round(value, 2) if isinstance(value, float) else value for value in row.values())
        for row in rows
    ]
