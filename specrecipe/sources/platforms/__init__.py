"""Platforms that build the pod themselves, each read as the workload that it would create."""
