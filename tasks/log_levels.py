"""The log level that peoplecount adds to the standard ones."""

import logging

NOTICE = logging.INFO + 5
"""The level of a message that a command prints by default, though it reports no problem."""
