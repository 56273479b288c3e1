import flows
from tests.support import inline
from tests.support.site_fixture import NOON, encode_video_segment, write_recording


def test_parent_directories_of_store_are_not_read_as_hive_partitions(tmp_path, weights):
    nested_store = tmp_path / "date=2020-01-01/camera=other/people=3/store"
    plain_store = tmp_path / "plain"
    video = write_recording(tmp_path / f"{NOON:%Y%m%d_%H%M%S}.mp4", encode_video_segment(0))
    inline.run_count(video, weights, nested_store)
    inline.run_count(video, weights, plain_store)
    for table_name in ("counts", "daily", "points"):
        nested_table = flows.query(f"FROM {table_name}", store=nested_store)
        plain_table = flows.query(f"FROM {table_name}", store=plain_store)
        assert len(nested_table)
        assert nested_table.to_pandas().equals(plain_table.to_pandas())
