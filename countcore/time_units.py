"""Time units. Timestamps are integer microseconds, so that every worker rounds identically."""

MICROSECONDS_PER_SECOND = 1_000_000
MINUTE_US = 60 * MICROSECONDS_PER_SECOND
HOUR_US = 60 * MINUTE_US
