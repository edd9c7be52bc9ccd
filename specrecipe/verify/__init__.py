"""One trial: launch a server, probe it, stop it."""
