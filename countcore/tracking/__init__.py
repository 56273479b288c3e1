"""Tracking of people across frames, and counting of their line and zone crossings."""
