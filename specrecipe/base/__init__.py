"""Code shared by the probe and the other packages. It ships with the probe, so it imports only what vLLM needs."""
