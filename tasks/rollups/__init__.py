"""Rollups: the hourly and daily tables, which are aggregated from the minute tables."""
