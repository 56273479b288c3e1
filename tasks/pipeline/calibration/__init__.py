"""The calibration stage: fit weights for each view of a camera."""
