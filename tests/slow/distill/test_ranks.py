import json
import signal
from pathlib import Path

import torch
from safetensors.torch import load_file

from specrecipe.distill.ranks import ALONE
from tests.support.distill_heads import HEADS, head_target, write_head
from tests.support.distill_models import save_checkpoint
from tests.support.distill_project import write_project
from tests.support.distill_ranks import TWO_RANKS, gradients_of_a_step, start


def test_two_ranks_give_the_gradients_of_one(tmp_path):
    with start([*TWO_RANKS, "-m", "tests.support.distill_ranks", tmp_path]) as process:
        _, said = process.communicate(timeout=300)

    assert process.returncode == 0, said
    for rank in (0, 1):
        torch.testing.assert_close(torch.load(tmp_path / f"{rank}.pt"), gradients_of_a_step(ALONE))


def test_two_ranks_that_are_terminated_resume_and_write_what_one_process_writes(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_checkpoint(head_target(), tmp_path / "target")
    write_head(tmp_path / "small", HEADS["dflash"])
    settings = {"epochs": 40, "anchors": 4, "general_prompts": 5, "learning_rate": 1e-4}
    recipe = write_project(tmp_path, 11, speculation={"method": "dflash"}, distill=settings)
    command = [*TWO_RANKS, "-m", "specrecipe", "distill", recipe]

    with start(command) as first:
        next(line for line in first.stderr if "Steps: 0 of" in line)
        first.send_signal(signal.SIGTERM)
        stopped = first.stderr.read()
    with start(command) as second:
        printed, resumed = second.communicate(timeout=300)
    cli("distill", recipe, "--out", "drafters/alone")

    assert stopped.count("Saved step") == resumed.count("Resuming from") == printed.count("on 2 ranks") == 1
    two, one = (json.loads(Path("drafters", name, "distill.json").read_text()) for name in ("tiny", "alone"))
    assert all(two[key] == one[key] for key in ("steps", "supervised_tokens", "before", "lookup"))
    weights = [load_file(f"drafters/{name}/model.safetensors") for name in ("tiny", "alone")]
    torch.testing.assert_close(*weights, rtol=0, atol=1e-4)
