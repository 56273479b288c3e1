"""Units of work: plain, idempotent functions that Dask can run."""
