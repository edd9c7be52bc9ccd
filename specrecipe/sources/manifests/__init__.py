"""A workload that runs vLLM, and the objects around it, as a command and a recipe's `kubernetes` section."""
