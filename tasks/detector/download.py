"""The local cache of detectors as ONNX files, shared by all the processes of a machine."""

import json
import logging
import subprocess
import sys
from pathlib import Path
from typing import Any

from filelock import FileLock

from countcore.errors import InputError, PeoplecountError
from countcore.frozen_model import compute_digest
from tasks import files
from tasks.detector.specification import (
    CONFIG_FILE_NAME,
    DOWNLOAD_MEGABYTES,
    ONNX_EXPORT_PATHS,
    TENSORS_FILE_NAME,
    DetectorSpec,
)

GRAPH_VERSION = 1
"""The converter's version. Increment it whenever the same checkpoint would give another graph."""
_MAX_ETAG_TIMEOUT_SECONDS = 86_400

log = logging.getLogger("peoplecount")


def fetch_detector(detector: DetectorSpec, *, for_gpu: bool = False) -> tuple[Path, dict[str, Any]]:
    """Return the path of `detector`'s ONNX file, and its `config.json` ({} if it has none).

    Only a cache miss uses the network: it downloads and converts the model under a file lock.
    With `for_gpu`, a converted model is not quantised.
    """
    from huggingface_hub import constants

    cache_directory = Path(
        constants.HF_ASSETS_CACHE, "peoplecount", compute_digest(detector.id, GRAPH_VERSION)
    )
    cache_directory.mkdir(parents=True, exist_ok=True)
    onnx_path = cache_directory / ("gpu.onnx" if for_gpu else "cpu.onnx")
    config_path = cache_directory / CONFIG_FILE_NAME
    with FileLock(cache_directory / "lock"):
        if not onnx_path.exists():
            config = _fetch_config(detector)
            files.write_file(str(config_path), json.dumps(config).encode())
            source_path = _fetch_model_file(detector, config, cache_directory)
            if source_path.name == TENSORS_FILE_NAME:
                _convert_to_onnx(detector, source_path, onnx_path, for_gpu)
            else:
                onnx_path.unlink(missing_ok=True)  # it may be a dangling symbolic link
                onnx_path.symlink_to(source_path)
    return onnx_path.resolve(), json.loads(config_path.read_text())


def _fetch_config(detector: DetectorSpec) -> dict[str, Any]:
    """Return the parsed `config.json` of `detector`, or {} if a user's model file has none."""
    if detector.is_on_hub:
        size_note = (
            f" ({DOWNLOAD_MEGABYTES[detector.name]} MB)"
            if detector.name in DOWNLOAD_MEGABYTES
            else ""
        )
        log.warning("getting the detector %s%s from huggingface.co, once", detector.name, size_note)
        url = str(_download_from_hub(detector, CONFIG_FILE_NAME))
    else:
        url = f"{files.get_parent_url(detector.name).removesuffix('/onnx')}/{CONFIG_FILE_NAME}"
    try:
        return dict(json.loads(files.read_file(url))) if files.stat_file(url) else {}
    except ValueError, TypeError:
        raise InputError(f"{url} is not a model's configuration") from None


def _fetch_model_file(
    detector: DetectorSpec, config: dict[str, Any], cache_directory: Path
) -> Path:
    """Return the local path of `detector`'s checkpoint or ONNX export, downloading it if remote."""
    if detector.is_on_hub:
        return _download_from_hub(
            detector,
            TENSORS_FILE_NAME if config.get("model_type") == "detr" else ONNX_EXPORT_PATHS[1],
        )
    if not files.is_remote(detector.name):
        return Path(detector.name)
    local_path = cache_directory / "source" / detector.name.rpartition("/")[2]
    files.write_file(str(local_path), files.read_file(detector.name))
    return local_path


def _download_from_hub(detector: DetectorSpec, file_name: str) -> Path:
    """Download `file_name` from `detector`'s repository into the Hub's cache; return its path."""
    from huggingface_hub import constants, errors, hf_hub_download

    # A timeout of years, as may be set for a slow mirror, overflows in the client's HTTP library.
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, _MAX_ETAG_TIMEOUT_SECONDS)
    try:
        return Path(hf_hub_download(detector.name, file_name, revision=detector.revision))
    except errors.RepositoryNotFoundError, errors.RemoteEntryNotFoundError:
        raise InputError(
            f"huggingface.co has no detector {detector.name} with {file_name}"
        ) from None
    except errors.LocalEntryNotFoundError, errors.HfHubHTTPError:
        raise PeoplecountError(
            "the detector cannot be downloaded. On a machine with network access, save "
            f"{CONFIG_FILE_NAME} and {TENSORS_FILE_NAME} from "
            f"https://huggingface.co/{detector.name}/tree/{detector.revision} in a directory, "
            "copy it here, and pass it as --detector (`detector` in a site file). "
            "--detector none counts without a detector, less accurately."
        ) from None


def _convert_to_onnx(
    detector: DetectorSpec, tensors_path: Path, onnx_path: Path, for_gpu: bool
) -> None:
    """Convert `tensors_path` in a subprocess, since that exceeds a worker's memory budget."""
    arguments = [
        tensors_path,
        onnx_path.with_name(CONFIG_FILE_NAME),
        onnx_path,
        *(["float"] if for_gpu else []),
    ]
    command = [sys.executable, "-P", "-m", "tasks.detector.convert", *map(str, arguments)]
    process = subprocess.run(command, capture_output=True, text=True, check=False)
    if process.returncode:
        cause = (
            process.stderr.strip().rpartition("\n")[2]
            or "the converter was killed, possibly for lack of memory"
        )
        raise InputError(f"{detector.display_name} cannot be converted to ONNX: {cause}")
