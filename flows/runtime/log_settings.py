"""The names by which the command line and a flow run agree on what is logged where."""

LOG_LEVEL_ENV_VAR = "PEOPLECOUNT_LOG_LEVEL"
"""The variable that passes the log level to the subprocesses in which `serve` runs its flows."""

IS_PRINTED_ATTRIBUTE = "is_shown"
"""The attribute that marks a log record which the command line prints as part of the result."""
