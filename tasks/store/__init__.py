"""The store: its directory layout, file formats and crash-safe writes."""
