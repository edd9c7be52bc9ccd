"""A Plan as files and commands."""
