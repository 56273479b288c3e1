"""From points to counts: prediction, time series, minute bins and occupancy."""
