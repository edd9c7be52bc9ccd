"""A small sound recipe for tests to vary, and awkward text to put in it."""

from pathlib import Path

from hypothesis import strategies as st

from specrecipe.plan import build_plan
from specrecipe.recipe.loading import load_whole
from specrecipe.recipe.source import Source
from specrecipe.yaml_text import yaml_text

MINIMAL = """\
recipe: 1
target:
  model: example/target
speculation:
  method: eagle3
  drafter: example/drafter
  proposal_length: 3
hardware:
  gpu: MI300X
vllm:
  version: 0.35.0
"""

_AWKWARD = [
    *"'\"\\`$#*~&;{}%-=: \t\n\r\x85\u2028é😀",
    "$(X)",
    "$$",
    "${HOME}",
    "on",
    "no",
    "0.30",
    "true",
    "null",
    "1e3",
]
awkward_text = st.lists(
    st.sampled_from(_AWKWARD) | st.text(st.characters(codec="utf-8", exclude_characters="\0"), max_size=3), max_size=6
).map("".join)


def recipe_with(**sections):
    """MINIMAL as data, with each given section merged over its own."""
    recipe = {
        "recipe": 1,
        "target": {"model": "example/target"},
        "speculation": {"method": "eagle3", "drafter": "example/drafter", "proposal_length": 3},
        "hardware": {"gpu": "MI300X"},
        "vllm": {"version": "0.35.0"},
    }
    return recipe | {name: recipe.get(name, {}) | section for name, section in sections.items()}


def plan_from(recipe):
    """The Plan of a recipe, as text or as data, that is in no file."""
    return build_plan(
        load_whole(Source(Path("recipe.yaml"), recipe if isinstance(recipe, str) else yaml_text([recipe])))
    )
