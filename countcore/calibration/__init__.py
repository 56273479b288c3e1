"""Fitting weights to a camera view, and measuring their error."""
