"""The extraction stage: decode chunks of footage and store their points."""
