"""Time series and time intervals: smoothing, run lengths, interval sets and the timeline."""
