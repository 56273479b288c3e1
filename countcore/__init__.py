"""The counting algorithms. They take and return arrays and Arrow tables, and do no file I/O."""
