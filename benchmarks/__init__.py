"""Measurements of accuracy, robustness, speed and scale. Run `python -m benchmarks --help`."""
