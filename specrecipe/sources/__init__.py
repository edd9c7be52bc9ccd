"""Scripts, manifests, Compose files and Helm values, read as recipes whose keys point at their lines."""
