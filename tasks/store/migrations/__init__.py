"""Readers and upgrades for the store formats of earlier releases."""
