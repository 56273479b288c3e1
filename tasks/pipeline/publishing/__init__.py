"""The publishing stage: the only code that changes published tables."""
