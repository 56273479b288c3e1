"""The set-up page's server. The page itself is in `static/`."""
