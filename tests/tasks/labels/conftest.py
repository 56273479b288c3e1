import json
import zipfile
from typing import NamedTuple
from zoneinfo import ZoneInfo

import pytest

from tasks.labels.alignment import Labels
from tests.support.inputs.label_recording import LABEL_RECORDING, RECORDING_START_US

_FRAME_DURATION_US = 100_000


class AlignedLabels(NamedTuple):
    counts_by_frame: dict[float, float]
    boxes_cxcywh: list[list[float]]


def _encode_content(content):
    text = json.dumps(content) if isinstance(content, dict | list) else content
    return text.encode() if isinstance(text, str) else text


@pytest.fixture
def label_reader(tmp_path):
    """Return a function that writes label files and aligns them with `LABEL_RECORDING`."""

    def read_labels(content=None, *, files=None, path="labels"):
        """Write `content` to `path`, or else write `files`, and return the labels at `path`.

        `files` maps relative paths to contents. They are zip members if `path` ends in ".zip".
        """
        if path.endswith(".zip"):
            with zipfile.ZipFile(tmp_path / path, "w", zipfile.ZIP_DEFLATED) as zip_file:
                for name, file_content in files.items():
                    zip_file.writestr(name, _encode_content(file_content))
        else:
            for name, file_content in (files or {path: content}).items():
                (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
                (tmp_path / name).write_bytes(_encode_content(file_content))
        ground_truth = Labels(tmp_path / path).build_ground_truth(
            [LABEL_RECORDING], [RECORDING_START_US], ZoneInfo("Europe/Berlin")
        )
        offsets_us = ground_truth.timestamps_us - RECORDING_START_US
        frame_indices = (offsets_us / _FRAME_DURATION_US).tolist()
        return AlignedLabels(
            dict(zip(frame_indices, ground_truth.person_counts.tolist(), strict=True)),
            ground_truth.annotations[:, 1:].round(3).tolist(),
        )

    return read_labels
