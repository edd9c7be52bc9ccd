"""A recipe and the facts, compiled into the one Plan that every output comes from."""

from specrecipe.plan.plan import Plan, build_plan

__all__ = ["Plan", "build_plan"]
