"""The scan stage: list footage, probe it, and match it with counted recordings."""
