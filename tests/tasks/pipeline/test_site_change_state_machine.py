"""A stateful property test: after changes at a site, visitors are correct or flagged every night.

PEOPLECOUNT_STATE_MACHINE_EXAMPLES sets the number of examples. `make soak` runs 80.
"""

import os
import shutil
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    precondition,
    rule,
    run_state_machine_as_test,
)

import flows
from tasks.rollups.status import Status
from tests.support import fault_injection, inline
from tests.support.detector import patch_detector
from tests.support.door_site import ZONE_POLYGON, get_day_time
from tests.support.inputs.door_clips import (
    HOME,
    NUDGED,
    REAIMED,
    VISITORS_PER_CLIP,
    Pose,
    encode_door_clip,
)
from tests.support.site_fixture import SiteFixture, write_recording

# All are within the default lookback. A 10:00 clip counts under only one of `OPENING_HOURS`.
START_TIMES = [get_day_time(day_index, hour) for day_index in range(5) for hour in (10, 14)]
OPENING_HOURS = [9, 12]
POSES = st.sampled_from([REAIMED, NUDGED, HOME])


@dataclass(frozen=True)
class Clip:
    start_time: datetime
    pose: Pose
    scale: float


def can_register(first_pose, second_pose):
    return first_pose.background_seed == second_pose.background_seed


def format_hours(opening_hour):
    return f"{{ mon-sun = '{opening_hour:02}:00-18:00' }}"


class SiteChangeStateMachine(RuleBasedStateMachine):
    """Changes a camera and its site file, and checks a place's visitors after each `nightly`."""

    day_counter = Counter()

    def __init__(self, weights_file):
        super().__init__()
        self.site = SiteFixture(Path(tempfile.mkdtemp()), weights_file)
        self.clips = []
        self.rename_count = 0
        self.drawn_clip = None
        """The clip on which the entrance's line was drawn."""
        self.poses_with_line = set()
        """The poses on which a run may have placed the entrance's line."""
        self.has_unanchored_shapes = False
        """Whether a shape has been edited since the last complete `nightly`."""
        self.second_line = None
        self.zone_limit = 5
        self.opening_hour = OPENING_HOURS[0]
        self.opening_hour_by_start_date = {}

    def teardown(self):
        try:
            if self.clips and not sys.exception():
                self.run_nightly()
        finally:
            shutil.rmtree(self.site.directory)

    @property
    def line_name(self):
        return f"door{self.rename_count}"

    def write_site_file(self):
        dated_hours = ", ".join(
            f"{start_date} = {format_hours(opening_hour)}"
            for start_date, opening_hour in self.opening_hour_by_start_date.items()
        )
        line = self.drawn_clip.pose.get_door_line(self.drawn_clip.scale)
        self.site.write_site_file(
            f"[places.shop]\nentrances = ['gate.{self.line_name}:forward']\n"
            f"hours = {format_hours(self.opening_hour)}\nhours_from = {{ {dated_hours} }}",
            # Without `records`, the time between clips would make every day partial.
            f"records = 'motion'\nlines.{self.line_name} = {line}\n"
            f"zones.porch = {{ polygon = {ZONE_POLYGON}, limit = {self.zone_limit} }}\n"
            + (f"lines.second = {self.second_line}" if self.second_line else ""),
            weights=None,
        )

    def write_edited_shapes(self):
        self.has_unanchored_shapes = True
        self.write_site_file()

    def anchor_edited_shapes(self):
        if self.has_unanchored_shapes:
            self.run_nightly()

    def run_command(self, command, **options):
        """Return the `RunResult` of a command of `flows`, whether or not it has problems."""
        self.poses_with_line |= {
            clip.pose for clip in self.clips if can_register(clip.pose, self.drawn_clip.pose)
        }
        try:
            return command(self.site.site_file, **options)
        except flows.RunFailedError as error:
            return error.result

    def is_in_opening_hours(self, clip):
        dated_hours = [
            opening_hour
            for start_date, opening_hour in sorted(self.opening_hour_by_start_date.items())
            if start_date <= clip.start_time.date()
        ]
        return clip.start_time.hour >= [self.opening_hour, *dated_hours][-1]

    # Changes to the camera

    def write_clip(self, pose, scale):
        clip = Clip(START_TIMES[len(self.clips)], pose, scale)
        path = self.site.get_recording_path(clip.start_time)
        write_recording(path, encode_door_clip(pose, scale))
        self.clips.append(clip)

    def has_unused_start_time(self):
        return len(self.clips) < len(START_TIMES)

    @initialize(second_pose=POSES)
    def count_initial_clips(self, second_pose):
        """Start with a move, which a few examples of random rules may not contain."""
        self.write_clip(HOME, scale=1)
        self.redraw_line()
        self.move_camera(second_pose)
        self.run_nightly()

    @precondition(has_unused_start_time)
    @rule()
    def add_footage(self):
        self.write_clip(self.clips[-1].pose, self.clips[-1].scale)

    @precondition(has_unused_start_time)
    @rule(pose=POSES)
    def move_camera(self, pose):
        # A shape in the site file belongs to the view that is current at the next run.
        self.anchor_edited_shapes()
        self.write_clip(pose, self.clips[-1].scale)

    @precondition(has_unused_start_time)
    @rule()
    def change_resolution(self):
        self.anchor_edited_shapes()
        self.write_clip(self.clips[-1].pose, 0.5 if self.clips[-1].scale == 1 else 1)

    # Changes to the site file

    @rule()
    def redraw_line(self):
        self.drawn_clip = self.clips[-1]
        self.write_edited_shapes()

    @rule()
    def rename_line_in_site_file(self):
        self.rename_count += 1
        self.write_edited_shapes()

    @rule()
    def rename_line_by_command(self):
        self.anchor_edited_shapes()
        old_name = self.line_name
        self.rename_count += 1
        flows.rename(f"gate.{old_name}", self.line_name, store=self.site.site_file)
        self.write_site_file()

    @rule()
    def edit_zone_limit(self):
        self.zone_limit += 1
        self.write_site_file()

    @rule()
    def add_or_remove_second_line(self):
        line = Pose(door_x=620).get_door_line(self.clips[-1].scale)
        self.second_line = None if self.second_line else line
        self.write_edited_shapes()

    @rule(
        opening_hour=st.sampled_from(OPENING_HOURS),
        start_time=st.none() | st.sampled_from(START_TIMES),
    )
    def change_hours(self, opening_hour, start_time):
        if start_time:
            self.opening_hour_by_start_date[start_time.date()] = opening_hour
        else:
            self.opening_hour = opening_hour
        self.write_site_file()

    # Commands

    @rule()
    def run_nightly(self):
        result = self.run_command(flows.nightly)
        self.has_unanchored_shapes = False
        open_clips = list(filter(self.is_in_opening_hours, self.clips))
        self.check_visitors(open_clips, result)
        if open_clips and open_clips[-1].pose not in self.poses_with_line:
            assert any("door" in problem for problem in result.problems), result.problems

    def check_visitors(self, open_clips, result):
        """Assert that each day has the visitors of `open_clips`, or is flagged and reported."""
        rows = self.site.query_rows("SELECT date, visitors_in, status FROM place_daily")
        row_by_date = {row["date"]: row for row in rows}
        clip_counts = Counter(clip.start_time.date() for clip in open_clips)
        messages = [*result.problems, *result.warnings, *result.notes]
        for day in {clip.start_time.date() for clip in self.clips}:
            row = row_by_date[day]
            expected_visitors = VISITORS_PER_CLIP * clip_counts[day]
            if (row["visitors_in"] or 0) == pytest.approx(expected_visitors, abs=1):
                self.day_counter["correct"] += 1
                self.day_counter["complete"] += row["status"] == Status.COMPLETE
                continue
            self.day_counter["flagged"] += 1
            description = f"expected {expected_visitors} visitors, got {row} with {messages}"
            assert row["status"] not in (Status.COMPLETE, Status.IN_PROGRESS), description
            assert any("door" in message for message in messages), description
            # Only a move of the camera justifies a flag.
            assert any(clip.pose != HOME for clip in self.clips), description

    @rule(undo=st.booleans())
    def run_recount(self, undo):
        self.run_command(flows.recount, undo=undo)

    @rule(file_change_count=st.integers(0, 30), is_recount=st.booleans())
    def kill_run(self, file_change_count, is_recount):
        with fault_injection.kill_after_file_changes(file_change_count):
            self.run_command(flows.recount if is_recount else flows.nightly)


@pytest.fixture
def machine_factory(weights_file, without_reports):
    with inline.patch_flows_inline(), patch_detector(), fault_injection.shorten_lease_timeout():
        yield lambda: SiteChangeStateMachine(weights_file)


@pytest.mark.slow
def test_visitors_are_correct_or_flagged_on_every_night(machine_factory):
    example_count = int(os.environ.get("PEOPLECOUNT_STATE_MACHINE_EXAMPLES", 3))
    machine_settings = settings(
        max_examples=example_count,
        stateful_step_count=20,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(machine_factory, settings=machine_settings)
    print(f"checked days: {dict(SiteChangeStateMachine.day_counter)}")
    assert SiteChangeStateMachine.day_counter["correct"] > 0
