import shutil

import pytest

import flows
from tasks.rollups.tables import ROLLUP_SCHEMAS
from tests.support.shop_site import (
    HALF_HOUR_STAYS,
    MONDAY,
    NO_CROSSINGS,
    publish_days,
)
from tests.support.synthetic_days import make_line_series


def query_all_rollups(site):
    return {
        name: flows.query(f"FROM {name} ORDER BY ALL", store=site.store) for name in ROLLUP_SCHEMAS
    }


@pytest.mark.parametrize("fault", ["deleted", "truncated", "metadata deleted", "stale"])
def test_invalid_stored_rollups_do_not_affect_queries_and_are_rebuilt(shop, fault):
    zero_series = make_line_series(NO_CROSSINGS, NO_CROSSINGS)
    publish_days(shop, [MONDAY], zero_series if fault == "stale" else HALF_HOUR_STAYS)
    flows.repair(shop.site_file)
    paths = [path for name in ROLLUP_SCHEMAS for path in (shop.store / name).rglob("*.parquet")]
    assert len(paths) == 8
    match fault:
        case "deleted":
            for path in paths:
                path.unlink()
        case "truncated":
            for path in paths:
                path.write_bytes(path.read_bytes()[:99])
        case "metadata deleted":
            shutil.rmtree(shop.store / "_rollups")
        case "stale":
            publish_days(shop, [MONDAY], HALF_HOUR_STAYS)
    rollups = query_all_rollups(shop)
    assert rollups["place_daily"]["visitors_in"].to_pylist() == [pytest.approx(240)]

    # Any command that can publish refreshes the stored rollups.
    flows.restore(shop.site_file, camera="front", first=MONDAY)
    assert all(path.stat().st_size > 99 for path in paths)
    assert query_all_rollups(shop) == rollups


def test_renamed_camera_keeps_its_rollups_and_its_place(shop):
    publish_days(shop, [MONDAY], HALF_HOUR_STAYS)
    flows.repair(shop.site_file)
    flows.rename("front", "main", store=shop.store)
    rollups = query_all_rollups(shop)
    assert rollups["daily"]["camera"].to_pylist() == ["main"]
    assert rollups["place_daily"]["is_partial"].to_pylist() == [False]
    assert [path.name for path in (shop.store / "daily").iterdir()] == ["camera=main"]
