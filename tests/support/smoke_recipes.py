"""A small recipe that the scripted server fits, and a way to read what `smoke` made of it."""

from dataclasses import dataclass

from specrecipe.base.result import Result


def scripted_recipe(smoke=None, speculation=None, **sections):
    return {
        "recipe": 1,
        "name": "demo",
        "target": {"model": "org/target", "max_model_len": 4096},
        "speculation": {"method": "eagle3", "drafter": "org/drafter", "proposal_length": 3} | (speculation or {}),
        "hardware": {"gpu": "MI300X"},
        "vllm": {"version": "0.35.0"},
        "smoke": {"workload": "math", "requests": 6, "max_tokens": 24, "concurrency": [2]} | (smoke or {}),
    } | sections


@dataclass
class Outcome:
    exit_code: int
    stdout: str
    stderr: str
    result: Result | None

    def check(self, name, concurrency=None):
        named = (check for check in self.result.checks if check.name == name)
        return next(check for check in named if concurrency in (None, check.concurrency))

    @property
    def failed(self):
        return [check.name for check in self.result.checks if check.status == "fail"]
