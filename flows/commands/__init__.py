"""The commands. A function's signature is its command line, and its docstring is its help."""
