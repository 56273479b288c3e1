"""Dask worker plugins that crash a worker, or log the files that it reads."""

import os
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

from distributed import WorkerPlugin

from tasks import files
from tasks.footage import video

_PLUGIN_NAME = "test-plugin"


class _PatchPlugin(WorkerPlugin):
    """A callable plugin that replaces the function `_function_name` of `_get_module()`."""

    def setup(self, worker):
        self._original_function = getattr(self._get_module(), self._function_name)
        setattr(self._get_module(), self._function_name, self)

    def teardown(self, worker):
        setattr(self._get_module(), self._function_name, self._original_function)


class CrashPlugin(_PatchPlugin):
    """A plugin that ends the worker's process after `frame_count` frames of the file at `path`.

    `marker_path` names a file that limits this to a single crash. Without it, every decode of
    the recording crashes.
    """

    _function_name = "decode_video"
    _get_module = staticmethod(lambda: video)

    def __init__(self, path, marker_path=None, frame_count=1):
        self.frame_count = frame_count
        self.path = str(path)
        self.marker_path = marker_path

    def __call__(self, file, index, frame_indices, **options):
        frames = self._original_function(file, index, frame_indices, **options)
        yield from islice(frames, self.frame_count)
        if file.url == self.path and not (self.marker_path and self.marker_path.exists()):
            if self.marker_path:
                self.marker_path.touch()
            os._exit(9)
        yield from frames


class ReadSpy(_PatchPlugin):
    """A plugin that appends the URL of each `files.read_file` call to the file at `log_path`."""

    _function_name = "read_file"
    _get_module = staticmethod(lambda: files)

    def __init__(self, log_path):
        self.log_path = Path(log_path)
        self.log_path.write_text("")

    def __call__(self, url, *byte_range):
        with self.log_path.open("a") as log_file:
            print(url, file=log_file)
        return self._original_function(url, *byte_range)

    @property
    def recording_urls(self):
        """The URLs of the MP4 files that have been read."""
        return {line for line in self.log_path.read_text().splitlines() if line.endswith(".mp4")}


@contextmanager
def install_worker_plugin(workers, plugin):
    """Register `plugin` on the cluster `workers`, yield it, and unregister it on exit."""
    client = workers._ensure_client(2)
    client.register_plugin(plugin, name=_PLUGIN_NAME)
    try:
        yield plugin
    finally:
        client.unregister_worker_plugin(_PLUGIN_NAME)
