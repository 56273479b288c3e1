"""Fixtures for the detector tests."""

import pytest
from huggingface_hub import constants


@pytest.fixture
def detector_cache(tmp_path, monkeypatch):
    """Replace the machine's cache of converted detectors with an empty directory."""
    monkeypatch.setattr(constants, "HF_ASSETS_CACHE", str(tmp_path / "assets"))
    return tmp_path / "assets"
