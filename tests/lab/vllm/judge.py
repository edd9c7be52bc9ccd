"""Ask vLLM whether it would accept a command on ROCm, from `config.json` folders alone.

`--reasoning-parser` loads the model's tokenizer, so without one it is refused at stage `config`.
"""

import json
import os
import subprocess
import tempfile
import weakref
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Case:
    """The words after `vllm serve`, and variables to set while vLLM reads them.

    vLLM is already imported by then, so a variable that it reads on import has no effect, except AITER's switches.
    With `load`, vLLM goes on to build the models without weights, and to plan their graphs. It then says which graph
    each of the `steps` gets, which are pairs of a batch size and a proposal length.
    """

    args: list[str]
    env: dict[str, str] = field(default_factory=dict)
    load: bool = False
    steps: list[tuple[int, int]] = field(default_factory=list)


@dataclass(frozen=True)
class Verdict:
    stage: str | None = None  # where vLLM refused: "parser", "config", or the "selection" of attention backends
    error: str | None = None
    method: str | None = None
    proposal_length: int | None = None
    max_model_len: int | None = None
    backends: dict[str, list[str]] = field(default_factory=dict)  # of the "target" and the "drafter", once built
    unbuilt: str | None = None  # why a model could not be built here, which is no verdict on it
    ungraphed: list[int] | None = None  # the decoding batches that get no graph
    graphs: list[list] = field(default_factory=list)  # the mode and the padded tokens of each step that was asked about

    @property
    def ok(self):
        return self.stage is None


class Judge:
    def __init__(self, root, gpu):
        self._log = tempfile.TemporaryFile("w+")  # noqa: SIM115
        self._process = subprocess.Popen(
            [root / "scripts" / "judge"],
            env=os.environ | {"LAB_GPU": gpu},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            text=True,
        )
        weakref.finalize(self, _dismiss, self._process, self._log)

    def ask(self, case):
        if not isinstance(case, Case):
            case = Case(case)
        question = {"args": [str(word) for word in case.args], "env": dict(case.env), "load": case.load}
        question["steps"] = case.steps
        print(json.dumps(question), file=self._process.stdin, flush=True)
        answer = self._process.stdout.readline()
        if not answer:
            self._log.seek(0)
            raise RuntimeError(f"vLLM's judge ended on {case}:\n{self._log.read()[-4000:]}")
        return Verdict(**json.loads(answer))


def _dismiss(process, log):
    process.kill()
    process.communicate()
    log.close()
