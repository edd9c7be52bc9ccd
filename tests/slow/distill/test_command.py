import json
import os
import re
import signal
from pathlib import Path

import pytest
import torch
from filelock import FileLock
from safetensors.torch import load_file, save_file
from transformers import AutoModelForCausalLM

from specrecipe.distill import training_loop
from specrecipe.distill.trainer import Trainer
from tests.support.distill_models import save_checkpoint, tiny_model
from tests.support.distill_project import printed_change

OUT = Path("drafters/tiny")
FEW = 12


def files_of(folder):
    return {file.name: file.read_bytes() for file in Path(folder).iterdir()}


def weights_of(folder):
    return files_of(folder)["model.safetensors"]


def outcome_of(folder):
    return json.loads(files_of(folder)["distill.json"])


def before_step(monkeypatch, number, action):
    """Do something once, as that step begins."""
    real_step = Trainer.step

    def step(trainer, progress):
        if trainer.steps_done + 1 == number:
            monkeypatch.setattr(Trainer, "step", real_step)
            action()
        return real_step(trainer, progress)

    monkeypatch.setattr(Trainer, "step", step)


def test_it_writes_a_better_drafter_and_the_change_that_uses_it(cli, project):
    recipe = project()
    inputs = files_of("target"), files_of("small"), recipe.read_bytes()

    result = cli("distill", recipe)

    assert result.exit_code == 0, result.stderr
    assert "The drafter got better" in result.stdout
    assert "Steps: 20 of 20" in result.stderr
    assert (files_of("target"), files_of("small"), recipe.read_bytes()) == inputs
    assert files_of(OUT).keys() == files_of("small").keys() | {"distill.json"}
    assert len({file.stat().st_mode for file in OUT.iterdir()}) == 1
    assert not list(Path("drafters").rglob("*.pt"))
    change = printed_change(result.stdout)
    assert change == {"speculation": {"drafter": "./drafters/tiny"}}
    held_out = re.search(r"\S+held-out\.jsonl", result.stdout)[0]
    assert len(Path(held_out).read_text().splitlines()) == outcome_of(OUT)["held_out_responses"] == 40
    assert cli("lint", "--strict", project(**change, smoke={"workload": held_out})).exit_code == 0


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_the_figure_after_training_is_that_of_the_saved_weights(cli, project, dtype):
    vllm = {"args": {"dtype": dtype}}
    cli("distill", project(30, vllm=vllm))
    cli("distill", project(30, vllm=vllm, speculation={"drafter": f"./{OUT}"}), "--out", "drafters/again")

    assert AutoModelForCausalLM.from_pretrained(OUT).dtype == getattr(torch, dtype)
    assert outcome_of("drafters/again")["before"] == outcome_of(OUT)["after"] != outcome_of(OUT)["before"]


def test_held_out_prompts_are_never_trained_on(cli, project, monkeypatch):
    from specrecipe.distill import objectives, run

    trained, judged = set(), set()
    loss, evaluate = objectives.branch_parallel, run.evaluate
    monkeypatch.setitem(objectives.OBJECTIVES, "branch-parallel", lambda *a: trained.add(a[1].prompt) or loss(*a))
    monkeypatch.setattr(run, "evaluate", lambda *a: judged.add(a[1].prompt) or evaluate(*a))
    rows = [{"prompt": " ".join(str(number % 15)), "top_p": 1 - number / 100} for number in range(20)]
    Path("rows.jsonl").write_text("\n".join(map(json.dumps, rows)))

    cli("distill", project(distill={"workload": "rows.jsonl"}))

    assert len(trained | judged) == 15
    assert trained
    assert not trained & judged


@pytest.mark.parametrize(("rate", "words"), [(1e-12, "got no better"), (0.5, "got worse")])
def test_a_drafter_that_got_no_better_is_reported_as_such(cli, project, rate, words):
    result = cli("distill", project(30, distill={"learning_rate": rate}))

    assert result.exit_code == 1
    assert words in result.stdout
    assert "Keep the original" in result.stdout
    assert weights_of(OUT)


def test_the_seed_and_the_objective_decide_the_weights(cli, project):
    runs = [{}, {}, {"seed": 1}, {"objective": "sequential"}, {"objective": "offline"}, {"objective": "specopd"}]
    for number, settings in enumerate(runs):
        cli("distill", project(FEW, smoke={"request": {"temperature": 1}}, distill=settings), "--out", f"{number}/out")

    weights = [weights_of(f"{number}/out") for number in range(len(runs))]
    assert weights[0] == weights[1]
    assert len(set(weights)) == 5


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_stopped_run_resumes_to_the_same_weights(cli, project, monkeypatch, stop):
    recipe = project(FEW, distill={"epochs": 2})
    cli("distill", recipe, "--out", "drafters/whole")
    before_step(monkeypatch, 2, lambda: os.kill(os.getpid(), stop))

    stopped = cli("distill", recipe)
    assert stopped.exit_code == 130
    assert "Saved step 2 of 6" in stopped.stderr
    assert not OUT.exists()

    assert "Steps: 2 of 6" in cli("distill", recipe).stderr
    assert weights_of(OUT) == weights_of("drafters/whole")
    assert outcome_of(OUT)["supervised_tokens"] == outcome_of("drafters/whole")["supervised_tokens"]


def crash(cli, recipe, monkeypatch):
    def run_out_of_memory():
        raise torch.OutOfMemoryError

    monkeypatch.setattr(training_loop, "SECONDS_BETWEEN_CHECKPOINTS", 0)
    before_step(monkeypatch, 3, run_out_of_memory)
    return cli("distill", recipe)


def test_a_crashed_run_resumes_from_its_periodic_checkpoint_unless_the_settings_changed(cli, project, monkeypatch):
    crashed = crash(cli, project(FEW), monkeypatch)
    assert (crashed.exit_code, "ran out of memory" in crashed.stderr) == (3, True)

    changed = cli("distill", project(FEW, distill={"anchors": 2}))
    assert "is not resumed" in changed.stderr
    assert "Steps: 0 of 3" in changed.stderr

    OUT.rename("elsewhere")
    assert "Steps: 2 of 3" in cli("distill", project(FEW)).stderr


def test_a_damaged_checkpoint_is_named(cli, project, monkeypatch):
    crash(cli, project(FEW), monkeypatch)
    (checkpoint,) = Path("drafters").rglob("*.pt")
    checkpoint.write_bytes(checkpoint.read_bytes()[:1000])

    assert f"{checkpoint} is damaged" in cli("distill", project(FEW)).stderr


def test_two_runs_cannot_write_one_output(cli, project):
    with FileLock("drafters/.distill/runs/tiny/lock"):
        assert "Another run is writing" in cli("distill", project()).stderr


def test_divergence_stops_the_run(cli, project):
    result = cli("distill", project(FEW, distill={"learning_rate": 1e30}))

    assert "Lower distill.learning_rate" in result.stderr
    assert not OUT.exists()


def test_a_device_that_is_not_there_is_wrong_usage(cli, project):
    for device in ("rocm", "cuda:99", "meta"):
        result = cli("distill", project(), "--device", device)
        assert (result.exit_code, "ROCm build" in result.stderr) == (2, True)


def drop_a_weight():
    weights = load_file("small/model.safetensors")
    del weights["model.norm.weight"]
    save_file(weights, "small/model.safetensors", metadata={"format": "pt"})


def change_config(folder, **changes):
    config = Path(folder, "config.json")
    config.write_text(json.dumps(json.loads(config.read_text()) | changes))


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (drop_a_weight, "lacks 1 weights, such as model.norm.weight"),
        (lambda: Path("small/model.safetensors").write_text("a Git LFS pointer"), "Cannot load ./small"),
        (lambda: change_config("small", quantization_config={"quant_method": "fp8"}), "quantized drafter"),
        (lambda: save_checkpoint(tiny_model(0, "qwen3_5_text"), "small"), "drafter has linear_attention"),
        (lambda: change_config("target", layer_types=["chunked_attention", "full_attention"]), "chunked_attention"),
        (lambda: save_checkpoint(tiny_model(0, "mamba"), "small"), "linear_attention"),
        (lambda: save_checkpoint(tiny_model(0, "mpt", max_seq_len=128), "small"), "branch mask"),
    ],
)
def test_checkpoints_that_cannot_be_trained_with_are_refused(cli, project, spoil, words):
    spoil()

    result = cli("distill", project(FEW))

    assert result.exit_code == 1
    assert words in result.stderr
    assert not OUT.exists()
