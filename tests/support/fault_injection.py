"""Fault injection into recordings, store files and runs."""

import os
import threading
import time
from contextlib import ExitStack, contextmanager, suppress
from unittest import mock

import av

from tasks import files
from tasks.store import lease


def remux_recording(source, target=None, *, frame_count=None):
    """Replace the recording at `source` with a remuxed copy at `target`, and return its path.

    `target` defaults to `source`. The copy has the first `frame_count` packets, or all of them,
    different metadata, and a modification time 60 s later.
    """
    target = target or source
    temporary_path = target.with_name(f".draft{target.suffix}")
    mtime_seconds = source.stat().st_mtime + 60
    target.parent.mkdir(parents=True, exist_ok=True)
    muxer_options = {"movflags": "faststart"} if target.suffix == ".mp4" else {}
    with (
        av.open(str(source)) as demuxer,
        av.open(str(temporary_path), "w", options=muxer_options) as muxer,
    ):
        muxer.metadata["comment"] = f"rewritten at {mtime_seconds}"
        stream = muxer.add_stream_from_template(demuxer.streams.video[0])
        packets = [packet for packet in demuxer.demux(video=0) if packet.size]
        for packet in packets[:frame_count]:
            packet.stream = stream
            muxer.mux(packet)
    source.unlink()
    os.utime(temporary_path.rename(target), (mtime_seconds, mtime_seconds))
    return target


def move_file(source, target):
    """Rename `source` to `target`, creating its parent directories, and return the new path."""
    target.parent.mkdir(parents=True, exist_ok=True)
    return source.rename(target)


def _overwrite_middle_with_zeros(data):
    return data[: len(data) // 4] + bytes(len(data) // 2 + 1) + data[len(data) * 3 // 4 + 1 :]


CORRUPTION_MODES = {
    "removed": lambda path: path.unlink(),
    "emptied": lambda path: path.write_bytes(b""),
    "truncated": lambda path: path.write_bytes(path.read_bytes()[: path.stat().st_size // 2]),
    "zeroed": lambda path: path.write_bytes(_overwrite_middle_with_zeros(path.read_bytes())),
}


def corrupt_store_files(store, *directory_names, mode="truncated"):
    """Apply `CORRUPTION_MODES[mode]` to every file under the named directories of `store`."""
    paths = [
        path for name in directory_names for path in (store / name).rglob("*") if path.is_file()
    ]
    assert paths, f"{store} has no files in {directory_names}"
    time.sleep(0.01)  # so that the modification times change
    for path in paths:
        CORRUPTION_MODES[mode](path)


def shorten_lease_timeout():
    """Return a patch under which a lease has expired whenever another run requests it."""
    return mock.patch.multiple(
        lease, _HEARTBEAT_TIMEOUT_SECONDS=-1, _HOLDER_WRITE_TIMEOUT_SECONDS=-1
    )


class SimulatedKill(BaseException):
    """A stand-in for SIGKILL, which `except Exception` does not catch."""


@contextmanager
def kill_after_file_changes(max_change_count):
    """Abort the body after `max_change_count` file writes, removals and moves.

    Every later change raises `SimulatedKill` too, so clean-up code cannot modify a file. The
    exception is suppressed on exit.
    """
    change_count = 0

    def wrap_file_operation(operation):
        def change_file(*args, **kwargs):
            nonlocal change_count
            if (change_count := change_count + 1) > max_change_count:
                raise SimulatedKill
            return operation(*args, **kwargs)

        return change_file

    with ExitStack() as stack:
        for name in ("write_file", "remove_file", "move_file"):
            wrapper = wrap_file_operation(getattr(files, name))
            stack.enter_context(mock.patch.object(files, name, wrapper))
        stack.enter_context(suppress(SimulatedKill))
        yield


@contextmanager
def pause_during_commit(write_index, on_pause):
    """Call `on_pause` in a guarded write, after its lease check and before it takes effect.

    `write_index` selects the write. It counts the main thread's guarded writes, from 0.
    """
    write_file = files.write_file
    guarded_write_count = 0

    def write_file_with_pause(url, data, *, temporary_directory=None, guard=None):
        def check_lease_then_pause():
            nonlocal guarded_write_count
            guard()
            if (guarded_write_count := guarded_write_count + 1) == write_index + 1:
                on_pause()

        is_commit = guard and threading.current_thread() is threading.main_thread()
        write_file(
            url,
            data,
            temporary_directory=temporary_directory,
            guard=check_lease_then_pause if is_commit else guard,
        )

    with mock.patch.object(files, "write_file", write_file_with_pause):
        yield
