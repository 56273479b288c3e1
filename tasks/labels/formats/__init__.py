"""Readers of labels, with one module for each file format or labelling tool."""
