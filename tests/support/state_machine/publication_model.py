"""The model against which the publication state machine checks a store."""

from datetime import timedelta

import pandas as pd
import pytest

from tests.support import fault_injection, inline

PUBLISHED_TABLES = [*inline.COMPARED_TABLES, "restatements"]


def _read_bytes_or_none(path):
    return path.read_bytes() if path.exists() else None


class PublicationModel:
    """What one camera has published in `store`, and what may have changed since the last check."""

    def __init__(self, store):
        self.store = store
        self.content_id_by_start_time = {}
        self.published_rows = {}
        """(time, people_raw, people, weights_id) by (content_id, frame), at the last check."""
        self.withdrawn_intervals = set()
        self.restatement_count = 0
        self.corrupted_directories = []
        """The top-level store directory of each file that was corrupted since the last check."""
        self.allowed_changes = set()
        """What the next check allows to differ: the "values" of rows, or the set of "frames"."""
        self.needs_recovery = False
        """Whether a run was killed, or a file was corrupted, since the last check."""
        self.corrupted_contents = {}
        """The bytes that corruption left in each file, by path. None means that it was removed."""
        self.may_lack_points = False
        """Whether points, or the files that locate them, were ever pruned or corrupted."""

    def corrupt_file(self, path, mode):
        fault_injection.CORRUPTION_MODES[mode](path)
        directory = path.relative_to(self.store).parts[0]
        self.corrupted_directories.append(directory)
        self.corrupted_contents[path] = _read_bytes_or_none(path)
        self.may_lack_points |= directory in ("points", "recordings")
        self.needs_recovery = True

    def list_unrepaired_paths(self):
        return [
            path
            for path, content in self.corrupted_contents.items()
            if _read_bytes_or_none(path) == content
        ]

    def has_footage_or_points(self, day, recordings):
        """Return whether `day` is certain to have a recording, or the points of a deleted one.

        `recordings` are the files that exist now.
        """
        if any(recording.start_time.date() == day for recording in recordings):
            return True
        published_content_ids = {
            content_id
            for (content_id, _), (time, *_) in self.published_rows.items()
            if time.date() == day
        }
        deleted_content_ids = published_content_ids - {
            recording.content_id for recording in recordings
        }
        return bool(deleted_content_ids) and not (self.may_lack_points or self.needs_recovery)

    def read_published_files(self):
        paths = (
            path for table in PUBLISHED_TABLES for path in (self.store / table).rglob("*.parquet")
        )
        return {path: path.read_bytes() for path in paths}

    def check_and_update(self, camera):
        """Compare the store with the model, update the model from it, and return `counts`."""
        counts = pd.read_parquet(self.store / "counts")
        counts["content_id"] = counts.time.dt.floor("s").map(self.content_id_by_start_time)
        assert set(counts.camera) == {camera}
        assert not counts.duplicated(["content_id", "frame"]).any(), "a frame is counted twice"
        assert not counts.duplicated("time").any(), "a timestamp is counted twice"
        is_withdrawn = pd.Series(False, counts.index)
        for start, end in self.withdrawn_intervals:
            is_withdrawn |= counts.time.between(start, end, "left")
        assert (counts.quality == "withdrawn").equals(is_withdrawn)
        assert counts.people.isna().equals(is_withdrawn)

        old_rows = self.published_rows
        rows = {
            (row.content_id, row.frame): (row.time, row.people_raw, row.people, row.weights_id)
            for row in counts.itertuples()
        }
        common_keys = rows.keys() & old_rows.keys()
        if "frames" in self.allowed_changes:
            assert {content_id for content_id, _ in old_rows} <= {
                content_id for content_id, _ in rows
            }
        else:
            assert common_keys == old_rows.keys(), "published frames are missing"
        non_null_keys = [key for key in common_keys if not pd.isna(rows[key][1] + old_rows[key][1])]
        changed_keys = [key for key in non_null_keys if rows[key][1:] != old_rows[key][1:]]
        if "values" not in self.allowed_changes:
            # A series that is rebuilt from frame counts is smoothed together with later rows.
            columns = slice(1, None, 2 if "series" in self.corrupted_directories else 1)
            assert all(rows[key][columns] == old_rows[key][columns] for key in changed_keys)

        restatement_count = sum(
            len(pd.read_parquet(path)) for path in self.store.glob("restatements/*/*/*")
        )
        has_moved = any(rows[key][0] != old_rows[key][0] for key in common_keys)
        if not self.corrupted_directories:
            min_restatement_count = self.restatement_count + bool(changed_keys or has_moved)
            assert restatement_count >= min_restatement_count, "a change has no restatement"
        self.check_totals(counts)

        # Keep the values of a withdrawn frame, to compare them when it is restored.
        for key in common_keys - set(non_null_keys):
            if (
                pd.isna(rows[key][1])
                and not self.allowed_changes
                and "series" not in self.corrupted_directories
            ):
                rows[key] = rows[key][0], *old_rows[key][1:]
        self.published_rows = rows
        self.restatement_count = restatement_count
        self.allowed_changes = set()
        self.corrupted_directories = []
        self.needs_recovery = False
        return counts

    def check_totals(self, counts):
        """Check that the person-seconds in `summary` and `heat` match those in `counts`.

        The tolerance allows for a frame that overlaps a withdrawn minute or midnight.
        """
        person_seconds = float((counts.people * counts.duration).sum())
        next_midnight = counts.time.dt.floor("D") + timedelta(days=1)
        seconds_to_midnight = (next_midnight - counts.time).dt.total_seconds()
        seconds_past_midnight = (counts.duration - seconds_to_midnight).clip(lower=0)
        person_seconds_past_midnight = float((counts.people * seconds_past_midnight).sum())
        tolerance = float(counts.people.fillna(0).max()) / 2 + person_seconds_past_midnight
        summary = pd.read_parquet(self.store / "summary")
        assert summary.person_seconds.sum() == pytest.approx(person_seconds, abs=tolerance + 1e-3)
        heat_person_seconds = sum(
            pd.read_parquet(path).person_seconds.sum() for path in self.store.glob("heat/*/*/*")
        )
        raw_person_seconds = float((counts.people_raw * counts.duration).sum())
        assert heat_person_seconds == pytest.approx(raw_person_seconds, rel=0.02, abs=0.5)
