"""The command-line interface: argument parsing, dispatch and terminal output."""
