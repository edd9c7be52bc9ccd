"""The smoke test. It also runs alone in the Job, so it imports only what vLLM itself requires."""
