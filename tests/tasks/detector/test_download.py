"""Downloading a detector into the cache, and the errors when that fails."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import pytest
from huggingface_hub import errors, hf_hub_download

from countcore.errors import InputError, PeoplecountError
from tasks.detector import download, runtime
from tasks.detector.specification import CONFIG_FILE_NAME, resolve_detector
from tests.support.inputs.onnx_models import build_detr_outputs, write_constant_model


def test_concurrent_fetches_download_and_log_once(tmp_path, detector_cache, monkeypatch, caplog):
    downloads = []
    (tmp_path / CONFIG_FILE_NAME).write_text("{}")
    write_constant_model(tmp_path / "onnx/model.onnx", build_detr_outputs(92, 1))

    def record_download(repository, file_name, revision):
        downloads.append((file_name, revision))
        return tmp_path / file_name

    monkeypatch.setattr("huggingface_hub.hf_hub_download", record_download)
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(download.fetch_detector, [resolve_detector(None)] * 8)
        onnx_paths = {path for path, _ in results}
    assert len(onnx_paths) == 1
    assert [len(revision) for _, revision in downloads] == [40, 40]
    assert caplog.text.count("(167 MB) from huggingface.co") == 1


def test_missing_repository_is_reported_despite_huge_etag_timeout(detector_cache, monkeypatch):
    class MissingRepositoryHandler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(404)
            self.send_header("X-Error-Code", "RepoNotFound")
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), MissingRepositoryHandler) as server:
        Thread(target=server.handle_request, daemon=True).start()
        endpoint = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr(
            "huggingface_hub.hf_hub_download", partial(hf_hub_download, endpoint=endpoint)
        )
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_ETAG_TIMEOUT", 1_500_000_000)
        with pytest.raises(InputError, match="has no detector nobody/nothing"):
            runtime.prefetch_detector(resolve_detector("nobody/nothing"))


def test_offline_error_explains_manual_download(detector_cache, monkeypatch):
    def raise_offline_error(*_, **__):
        raise errors.LocalEntryNotFoundError("offline")

    monkeypatch.setattr("huggingface_hub.hf_hub_download", raise_offline_error)
    with pytest.raises(
        PeoplecountError, match=r"save config\.json and model\.safetensors .* --detector"
    ):
        runtime.prefetch_detector(resolve_detector(None))
