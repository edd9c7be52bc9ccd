"""A trial server whose proposal length is changed while it runs. Nothing here is ever rendered."""
