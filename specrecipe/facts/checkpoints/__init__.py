"""What is known of a target or a drafter: from its folder, the lock, or the shipped facts."""

from specrecipe.facts.checkpoints.checkpoint import Checkpoint
from specrecipe.facts.checkpoints.lookup import drafter_of, pinned_revision, target_of

__all__ = ["Checkpoint", "drafter_of", "pinned_revision", "target_of"]
