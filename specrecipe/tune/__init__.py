"""Find the best drafter and proposal length in few launches."""
