"""Resolving the `detector` setting to a model and revision. Only this module names the default."""

import re

from countcore.errors import InputError
from countcore.frozen_model import FrozenModel, compute_digest
from tasks import files
from tasks.files import Location

DEFAULT_DETECTOR = "facebook/detr-resnet-50"
_PINNED_REVISIONS = {DEFAULT_DETECTOR: "1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b"}
DOWNLOAD_MEGABYTES = {DEFAULT_DETECTOR: 167}

NO_DETECTOR = "none"
CONFIG_FILE_NAME = "config.json"
TENSORS_FILE_NAME = "model.safetensors"
ONNX_EXPORT_PATHS = ("model.onnx", "onnx/model.onnx")

_HUB_NAME_PATTERN = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_HASH_SAMPLE_BYTES = 2**16  # read at the start, middle and end of a model file


class DetectorSpec(FrozenModel):
    """The identity of a detector, which is enough to fetch it on any worker."""

    name: str
    """A repository on the Hugging Face Hub, or the URL of an ONNX file or a DETR checkpoint."""
    revision: str
    """The repository's revision, or a digest of the file's size and samples of its content."""

    @property
    def is_on_hub(self) -> bool:
        """Whether `name` is a repository on the Hugging Face Hub rather than a URL."""
        return bool(_HUB_NAME_PATTERN.fullmatch(self.name))

    @property
    def display_name(self) -> str:
        """The detector's name in tables, which is independent of the path to its files."""
        if self.is_on_hub:
            return self.name
        *_, directory_name, file_name = self.name.split("/")
        return directory_name if file_name in (TENSORS_FILE_NAME, *ONNX_EXPORT_PATHS) else file_name


def resolve_detector(setting: Location | None, base_url: str | None = None) -> DetectorSpec | None:
    """Return the detector that `setting` names, or None for "none". No model is downloaded.

    `setting` is a repository on the Hub, a directory, an ONNX file, or None for the default. A
    relative path is resolved against `base_url`. Raise InputError if it can be none of these.
    """
    name = str(setting or DEFAULT_DETECTOR).strip()
    if name.lower() == NO_DETECTOR:
        return None
    entry = files.stat_file(files.resolve_url(name, base_url)) if setting else None
    if entry is None:
        if not _HUB_NAME_PATTERN.fullmatch(name) or name.lower().endswith(".onnx"):
            raise InputError(
                f"{name}: no such detector. Give a name on huggingface.co such as "
                f"{DEFAULT_DETECTOR}, a directory, an .onnx file, or {NO_DETECTOR}"
            )
        return DetectorSpec(name=name, revision=_PINNED_REVISIONS.get(name, "main"))
    if entry.is_directory:
        candidates = (
            files.stat_file(f"{entry.url}/{relative_path}")
            for relative_path in (*ONNX_EXPORT_PATHS, TENSORS_FILE_NAME)
        )
        entry = next(filter(None, candidates), None)
        if entry is None:
            raise InputError(f"{name} has neither {ONNX_EXPORT_PATHS[0]} nor {TENSORS_FILE_NAME}")
    offsets = sorted({0, entry.size_bytes // 2, max(0, entry.size_bytes - _HASH_SAMPLE_BYTES)})
    samples = [
        files.read_file(entry.url, offset, offset + _HASH_SAMPLE_BYTES)
        for offset in offsets
        if entry.size_bytes
    ]
    return DetectorSpec(name=entry.url, revision=compute_digest(entry.size_bytes, samples))
