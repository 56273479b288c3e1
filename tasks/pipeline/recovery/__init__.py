"""Finding corrupt or missing store files, and rebuilding them."""
