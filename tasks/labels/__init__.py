"""Parsing of label files in every supported format, and their alignment with footage."""
