"""The fast path of a `count` that has nothing to do."""

import inspect
from dataclasses import fields

import flows
from countcore.geometry.shapes import Shapes
from flows.cli.fast_path import try_count_without_workers
from tasks.commands.selection import CommandSettings
from tests.support import command, inline
from tests.support.site_fixture import encode_video_segment, write_recording


def test_every_command_settings_field_is_a_parameter_of_count():
    # The fast path looks up options by these field names, and error messages show them as flags.
    field_names = {field.name for field in fields(CommandSettings)}
    parameter_names = set(inspect.signature(flows.get_undecorated_command("count")).parameters)
    assert field_names - parameter_names == set()


def test_count_starts_no_prefect_server_unless_footage_has_changed(
    tmp_path, weights, weights_file, monkeypatch
):
    video = write_recording(tmp_path / "a.mp4", encode_video_segment(0))
    store = tmp_path / "store"
    inline.run_count(video, weights, store, shapes=Shapes())
    monkeypatch.setenv("PREFECT_HOME", str(tmp_path / "prefect"))

    arguments = "count", video, "--weights", weights_file, "--store", store
    exit_code, stdout, _ = command.run_cli(*arguments, cwd=tmp_path, use_embedded_server=True)
    assert exit_code == 0
    assert "mean people" in stdout
    assert not [path for path in (tmp_path / "prefect").glob("*.db") if path.stat().st_size]

    write_recording(video, encode_video_segment(1))
    assert try_count_without_workers({"footage": [video], "store": store}) is None
