"""Drafters that read the target's hidden states: DFlash, DSpark and EAGLE-3, computed as vLLM computes them."""
