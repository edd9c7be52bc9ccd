"""What is known of a target or a drafter: from its folder, the lock, or the shipped facts."""

from specrecipe.facts.checkpoints.checkpoint import Checkpoint

__all__ = ["Checkpoint"]
