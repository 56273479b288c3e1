"""Listing and indexing recordings, and decoding exactly the requested frames."""
