"""A stateful property test: published counts are preserved, and no footage is counted twice.

PEOPLECOUNT_STATE_MACHINE_EXAMPLES sets the number of examples. `make soak` runs over 2,000 steps.
"""

import os
import shutil
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cache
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
from tasks.config.user_files import load_weights
from tasks.store.cameras import read_camera_record_file
from tasks.store.store import Store
from tests.support import fault_injection, inline, videos
from tests.support.counted_footage import SHAPES_TOML
from tests.support.site_fixture import NOON, SITE_CROWD, SiteFixture, write_recording
from tests.support.state_machine import non_publishing_commands
from tests.support.state_machine.publication_model import PublicationModel

FRAMES_PER_RECORDING = 7
# Consecutive seconds: within a minute, across a chunk boundary and across midnight.
START_TIMES = [
    NOON + timedelta(seconds=centre_seconds + offset_seconds)
    for centre_seconds in (30, 300, 43_200)
    for offset_seconds in range(-4, 4)
]
WITHDRAWAL_INTERVALS = [
    (NOON, NOON + timedelta(minutes=1)),
    (NOON + timedelta(minutes=5), NOON + timedelta(hours=13)),
]
# A rule reduces an index modulo the length of the list that it selects from.
INDICES = st.sampled_from(range(1000))


@cache
def encode_recording(content_id):
    """Return the bytes of a one-second video whose content is unique to `content_id`."""
    with tempfile.TemporaryDirectory() as directory:
        frames = videos.render_scene_frames(SITE_CROWD, 1, start_seconds=content_id)
        path = videos.write_video(Path(directory, "a.mp4"), frames, options={"bf": "0"})
        return path.read_bytes()


@dataclass
class RecordingFile:
    content_id: int
    path: Path
    start_time: datetime
    frame_count: int = FRAMES_PER_RECORDING


class StoreStateMachine(RuleBasedStateMachine):
    """Applies file changes, commands and faults to a site, and checks its store against a model."""

    step_counter = Counter()

    def __init__(self, weights_file):
        super().__init__()
        self.site = SiteFixture(Path(tempfile.mkdtemp()), weights_file)
        self.store = self.site.store
        self.site_file = self.site.site_file
        self.site_keys = {
            "camera": "gate",
            "weights": "a.json",
            "rate": 7.5,
            "shapes": SHAPES_TOML,
        }
        self.recordings = []
        self.unused_start_times = list(START_TIMES)
        self.model = PublicationModel(self.store)
        self.update_site_file()

    def teardown(self):
        try:
            if not sys.exception():
                self.run_nightly()
        finally:
            shutil.rmtree(self.site.directory)

    def check_invariants(self, *arguments):
        self.step_counter["all"] += 1
        super().check_invariants(*arguments)

    def update_site_file(self, **changes):
        self.site_keys |= changes
        self.site.write_site_file(
            f"lookback_days = 2\nrate = {self.site_keys['rate']}",
            f"recorder_name = 'gate'\n{self.site_keys['shapes']}",
            cameras=[self.site_keys["camera"]],
            weights=self.site_keys["weights"],
        )

    def check_store(self):
        return self.model.check_and_update(self.site_keys["camera"])

    # Changes to recordings

    def allocate_path(self, time_index, content_id, extension=".mp4"):
        """Assign an unused start time to `content_id`, and return its path and that time."""
        start_time = self.unused_start_times.pop(time_index % len(self.unused_start_times))
        self.model.content_id_by_start_time[start_time] = content_id
        return self.site.get_recording_path(start_time).with_suffix(extension), start_time

    def get_recording(self, recording_index):
        return self.recordings[recording_index % len(self.recordings)]

    @initialize(first_time_index=INDICES, second_time_index=INDICES)
    def count_initial_recordings(self, first_time_index, second_time_index):
        self.add_recording(first_time_index)
        self.add_recording(second_time_index)
        self.run_nightly()

    @precondition(lambda self: self.unused_start_times)
    @rule(time_index=INDICES)
    def add_recording(self, time_index):
        content_id = len(self.model.content_id_by_start_time)
        path, start_time = self.allocate_path(time_index, content_id)
        write_recording(path, encode_recording(content_id))
        self.recordings.append(RecordingFile(content_id, path, start_time))

    @precondition(lambda self: self.recordings and self.unused_start_times)
    @rule(recording_index=INDICES, time_index=INDICES)
    def rename_recording(self, recording_index, time_index):
        recording = self.get_recording(recording_index)
        target_path, recording.start_time = self.allocate_path(
            time_index, recording.content_id, recording.path.suffix
        )
        recording.path = fault_injection.move_file(recording.path, target_path)

    @precondition(lambda self: self.recordings)
    @rule(
        recording_index=INDICES,
        extension=st.sampled_from([".mp4", ".mkv"]),
        should_truncate=st.booleans(),
    )
    def remux_recording(self, recording_index, extension, should_truncate):
        recording = self.get_recording(recording_index)
        recording.frame_count = max(3, recording.frame_count - 2 * should_truncate)
        recording.path = fault_injection.remux_recording(
            recording.path, recording.path.with_suffix(extension), frame_count=recording.frame_count
        )

    @precondition(lambda self: len(self.recordings) > 1)
    @rule(recording_index=INDICES)
    def remove_recording(self, recording_index):
        self.recordings.pop(recording_index % len(self.recordings)).path.unlink()

    # Changes to settings

    @rule(
        weights=st.sampled_from(["a.json", "b.json"]),
        rate=st.sampled_from([7.5, 7.5, 4]),
        shapes=st.sampled_from(["", SHAPES_TOML]),
    )
    def update_settings(self, **changes):
        self.update_site_file(**changes)

    @precondition(lambda self: not self.model.needs_recovery)
    @rule(file_change_count=st.integers(2, 60))
    def rename_camera(self, file_change_count):
        old_name = self.site_keys["camera"]
        new_name = old_name + "x"
        is_finished = False
        with fault_injection.kill_after_file_changes(file_change_count):
            flows.rename(old_name, new_name, store=self.site_file)
            is_finished = True
        if not is_finished:
            record = read_camera_record_file(Store.open_location(self.store), new_name)
            if record and not record.pending_rename:  # The kill followed the last move.
                with pytest.raises(flows.InputError, match=f"no counts of a camera '{old_name}'"):
                    flows.rename(old_name, new_name, store=self.site_file)
            else:
                flows.rename(old_name, new_name, store=self.site_file)
        self.update_site_file(camera=new_name)
        self.check_store()

    # Commands that publish

    @rule()
    def run_nightly(self, **options):
        flows.nightly(self.site_file, **options)
        counts = self.check_store()
        first_time_by_content_id = counts.groupby("content_id").time.min()
        for recording in self.recordings:
            first_time = first_time_by_content_id[recording.content_id]
            assert recording.start_time <= first_time < recording.start_time + timedelta(seconds=1)

    @rule()
    def run_redo(self):
        self.model.allowed_changes |= {"values", "frames"}
        self.run_nightly(redo=True)

    @rule()
    def run_recount(self):
        self.model.allowed_changes.add("values")
        result = flows.recount(self.site_file)
        counts = self.check_store()
        if not result.notes:
            expected_weights = load_weights(self.site.directory / self.site_keys["weights"])
            assert set(counts.weights_id) == {expected_weights.id}

    @rule(interval=st.sampled_from(WITHDRAWAL_INTERVALS), is_restore=st.booleans())
    def run_withdraw_or_restore(self, interval, is_restore):
        command = flows.restore if is_restore else flows.withdraw
        start, end = interval
        command(
            self.site_file, camera=self.site_keys["camera"], first=start, last=end, reason="test"
        )
        if is_restore:
            self.model.withdrawn_intervals.discard(interval)
        else:
            self.model.withdrawn_intervals.add(interval)
        self.check_store()

    @rule()
    def run_repair(self):
        flows.repair(self.site_file)
        self.check_store()

    # Commands that do not publish

    @rule(
        command_name=st.sampled_from(non_publishing_commands.COMMAND_NAMES),
        recording_index=INDICES,
    )
    def run_non_publishing_command(self, command_name, recording_index):
        path = self.get_recording(recording_index).path
        expected_messages = self.predict_error_messages(command_name)
        files_before = self.model.read_published_files()
        try:
            non_publishing_commands.run_command(
                command_name, self.site, self.site_keys["camera"], path
            )
        except flows.PeoplecountError as error:
            if not any(message in str(error) for message in expected_messages):
                raise
        self.model.may_lack_points |= command_name == "prune all points"
        assert self.model.read_published_files() == files_before

    def predict_error_messages(self, command_name):
        """Return a substring of each error that the model allows `command_name` to raise."""
        messages = [f"{path} is " for path in self.model.list_unrepaired_paths()]
        day = non_publishing_commands.EVALUATED_DAY
        if command_name == "evaluate site" and not self.model.has_footage_or_points(
            day, self.recordings
        ):
            messages += [f"has no footage from {day}", f"{day}: no stored points"]
        return messages

    # Faults

    @rule(file_change_count=st.integers(0, 30), is_recount=st.booleans())
    def kill_run(self, file_change_count, is_recount):
        self.model.allowed_changes |= {"values"} if is_recount else set()
        self.model.needs_recovery = True
        with fault_injection.kill_after_file_changes(file_change_count):
            (flows.recount if is_recount else flows.nightly)(self.site_file)

    @rule(commit_count=st.integers(0, 14), weights=st.sampled_from(["a.json", "b.json"]))
    def run_preempted_nightly(self, commit_count, weights):
        """Pause `nightly` in a commit while a recount takes its lease. It must write no more."""
        snapshots_after_recount = []

        def run_competing_recount():
            self.update_site_file(weights=weights)
            self.run_recount()
            snapshots_after_recount.append(self.model.read_published_files())

        try:
            with fault_injection.pause_during_commit(commit_count, run_competing_recount):
                flows.nightly(self.site_file)
        except flows.RunFailedError as error:
            # A failed check in the recount also arrives here, as a problem of the paused run.
            is_lease_lost = all("another run took" in problem for problem in error.result.problems)
            if not (snapshots_after_recount and is_lease_lost):
                raise
        assert snapshots_after_recount in ([], [self.model.read_published_files()])
        self.check_store()

    @precondition(lambda self: len(self.model.corrupted_directories) < 2)
    @rule(
        directory_index=INDICES,
        file_index=INDICES,
        mode=st.sampled_from(list(fault_injection.CORRUPTION_MODES)),
    )
    def corrupt_file(self, directory_index, file_index, mode):
        paths_by_directory = {}
        for path in sorted(
            self.store.rglob("*"), key=lambda path: (path.parent, path.stat().st_mtime)
        ):
            if path.is_file() and path.stat().st_size:
                directory = path.relative_to(self.store).parts[0]
                paths_by_directory.setdefault(directory, []).append(path)
        directory = sorted(paths_by_directory)[directory_index % len(paths_by_directory)]
        paths = paths_by_directory[directory]
        self.model.corrupt_file(paths[file_index % len(paths)], mode)


@pytest.fixture
def machine_factory(weights_file, without_reports):
    with inline.patch_flows_inline(), fault_injection.shorten_lease_timeout():
        yield lambda: StoreStateMachine(weights_file)


def test_non_publishing_commands_succeed_on_intact_store(machine_factory):
    """Cover every command, which the few default examples of the state machine may not."""
    machine = machine_factory()
    try:
        machine.count_initial_recordings(first_time_index=0, second_time_index=0)
        for command_name in non_publishing_commands.COMMAND_NAMES:
            assert machine.predict_error_messages(command_name) == []
            machine.run_non_publishing_command(command_name, recording_index=0)
    finally:
        machine.teardown()


def test_published_counts_are_preserved_and_no_footage_is_counted_twice(machine_factory):
    example_count = int(os.environ.get("PEOPLECOUNT_STATE_MACHINE_EXAMPLES", 5))
    machine_settings = settings(
        max_examples=example_count,
        stateful_step_count=30,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(machine_factory, settings=machine_settings)
    step_count = StoreStateMachine.step_counter["all"]
    print(f"{step_count} steps")
    assert step_count >= 10 * example_count
