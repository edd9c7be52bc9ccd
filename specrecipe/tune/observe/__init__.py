"""Figures and advice from the counters that servers already keep, with no recipe and no load."""
