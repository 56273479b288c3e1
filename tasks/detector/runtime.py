"""Loading a detector into ONNX Runtime."""

from functools import lru_cache
from importlib.util import find_spec

from countcore.errors import InputError
from tasks.detector.download import fetch_detector
from tasks.detector.families import DetectorAdapter, create_adapter
from tasks.detector.specification import DetectorSpec

_GPU_PROVIDER_PREFIXES = ("CUDA", "MIGraphX", "ROCM", "Dml")
_LOG_SEVERITY_ERROR = 3


def prefetch_detector(detector: DetectorSpec) -> None:
    """Cache `detector` on disk. Call this before fanning out, so the user sees the download."""
    fetch_detector(detector, for_gpu=bool(_list_gpu_providers()))


@lru_cache(maxsize=1)
def load_detector(detector: DetectorSpec) -> DetectorAdapter:
    """Fetch `detector` if necessary, and load it on a GPU, or on one CPU core if there is none.

    The last detector stays loaded. Raise InputError if ONNX Runtime is missing or rejects it.
    """
    gpu_providers = _list_gpu_providers()
    onnx_path, config = fetch_detector(detector, for_gpu=bool(gpu_providers))

    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = _LOG_SEVERITY_ERROR
    options.enable_mem_pattern = False  # it would retain a memory block for each input size
    try:
        session = onnxruntime.InferenceSession(
            onnx_path, options, [*gpu_providers, "CPUExecutionProvider"]
        )
    except Exception as error:  # ONNX Runtime's errors share no base class
        cause = " ".join(str(error).rpartition("failed:")[2].split())
        raise InputError(
            f"{detector.display_name} is not an ONNX model that runs here: {cause}"
        ) from None
    return create_adapter(session, config, detector.display_name)


def _list_gpu_providers() -> list[str]:
    """Disable ONNX Runtime's telemetry, and return its available GPU execution providers.

    Raise InputError if ONNX Runtime is not installed.
    """
    if not find_spec("onnxruntime"):
        raise InputError(
            "the detector needs ONNX Runtime, which is not installed with Python 3.15 or later: "
            "try `pip install onnxruntime`, use Python 3.14, or count with --detector none"
        )
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    providers = onnxruntime.get_available_providers()
    return [
        provider
        for provider in providers
        if provider.removesuffix("ExecutionProvider") in _GPU_PROVIDER_PREFIXES
    ]
