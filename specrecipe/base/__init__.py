"""What the probe shares with the rest. It ships with the probe, so it too imports only what vLLM requires."""
