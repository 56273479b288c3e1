"""User configuration: site, weights and shapes files, and the cameras that they describe."""
