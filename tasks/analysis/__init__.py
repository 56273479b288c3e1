"""Evaluation, health checks and queries of counts. Nothing here changes published tables."""
