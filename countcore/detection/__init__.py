"""A pretrained detector's output: frame selection, tiling and post-processing."""
