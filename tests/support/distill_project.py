"""A recipe to distill, with its prompts."""

import re

import yaml

from specrecipe.yaml_text import yaml_text


def write_project(folder, prompts=80, **sections):
    """The recipe's path. Each of `sections` is merged over the section of that name."""
    (folder / "prompts.txt").write_text("".join(" ".join(str(number * 37)) + "\n" for number in range(prompts)))
    recipe = {
        "target": {"model": "./target", "max_model_len": 128},
        "speculation": {"method": "draft_model", "drafter": "./small", "proposal_length": 4},
        "hardware": {"gpu": "cpu"},
        "vllm": {"version": "0.35.0", "args": {"dtype": "float32"}},
        "smoke": {"workload": "prompts.txt", "max_tokens": 24, "concurrency": [2]},
        "distill": {"held_out": 0.5, "epochs": 1, "batch_size": 2, "learning_rate": 0.001, "general_prompts": 0},
    }
    path = folder / "tiny.yaml"
    path.write_text(yaml_text([{"recipe": 1} | {name: own | sections.get(name, {}) for name, own in recipe.items()}]))
    return path


def printed_change(stdout, which=-1):
    """The change that serves the new weights comes last, after any that turns on prompt lookup."""
    return yaml.safe_load(re.findall(r"^speculation:\n(?:.+\n)+", stdout, re.MULTILINE)[which])
