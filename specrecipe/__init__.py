"""Lint, compile, smoke-test and tune vLLM speculative-decoding deployments."""

__version__ = "0.1.0"
