"""The detection stage: run the detector on selected frames and store its boxes."""
