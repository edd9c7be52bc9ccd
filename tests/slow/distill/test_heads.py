"""DFlash, DSpark and EAGLE-3 by themselves. tests/real holds their drafts to vLLM's."""

import csv
import json
import math
import re
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoConfig, AutoModelForImageTextToText

from specrecipe.base.errors import SpecrecipeError
from specrecipe.distill import teacher
from specrecipe.distill.acceptance import gain
from specrecipe.distill.branches import greedy
from specrecipe.distill.evaluation import evaluate
from specrecipe.distill.heads.checkpoint import network_of
from specrecipe.distill.heads.fresh import new_config
from specrecipe.distill.objectives import OBJECTIVES
from specrecipe.distill.trainer import Trainer, Training
from specrecipe.recipe.sections.distill import NewDrafter
from tests.support.distill_heads import (
    HEADS,
    REFUSED,
    blueprint_for,
    head_for,
    head_target,
    head_tensors,
    published_heads,
    write_head,
)
from tests.support.distill_models import greedy_responses, lesson_of, save_checkpoint
from tests.support.distill_project import printed_change, write_project

OUT = Path("drafters/tiny")


@pytest.fixture
def head_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(method, changes=None, target=None, prompts=12, **sections):
        save_checkpoint(target or head_target(), tmp_path / "target")
        if method in HEADS:
            write_head(tmp_path / "small", HEADS[method] | (changes or {}))
        speculation = {"method": method, "proposal_length": 3} | sections.pop("speculation", {})
        return write_project(tmp_path, prompts, speculation=speculation, **sections)

    return write


def test_every_published_config_builds_at_its_full_size_or_is_refused_with_its_reason(shared_data):
    configs = published_heads(shared_data)
    for name, reason in REFUSED.items():
        with pytest.raises(SpecrecipeError) as refusal:
            blueprint_for(configs.pop(name), 36)
        assert re.search(reason, f"{refusal.value.message} {refusal.value.remedy}")

    with torch.device("meta"):
        networks = {name: network_of(blueprint_for(config, 36)) for name, config in configs.items()}

    assert len(networks) == 11


@pytest.mark.parametrize(
    ("name", "column"),
    [
        ("RedHatAI/gemma-4-26B-A4B-it-speculator.eagle3", "parameter_count"),
        ("RedHatAI/Qwen3.8-27B-speculator.dspark", "parameter_count"),
        ("deepseek-ai/dspark_qwen3_8b_block7", "weight_bytes"),
        ("z-lab/Qwen3-8B-DFlash-b16", "weight_bytes"),
        ("Tengyunw/qwen3_8b_eagle3", "weight_bytes"),
    ],
)
def test_the_tensors_add_up_to_the_published_checkpoints_size(shared_data, name, column):
    rows = csv.DictReader((shared_data / "checkpoints/SOURCES.csv").read_text().splitlines())
    published = int(next(row[column] for row in rows if row["model"] == name))
    with torch.device("meta"):
        tensors = head_tensors(published_heads(shared_data)[name], 36)

    def size(tensor):
        width = 1 if column == "parameter_count" else 2 if tensor.is_floating_point() else tensor.element_size()
        return math.prod(tensor.shape) * width

    # A file's size includes its header, or the pickle around its tensors.
    assert 0 <= published - sum(map(size, tensors.values())) <= (0 if column == "parameter_count" else 50_000)


@pytest.mark.parametrize("method", HEADS)
def test_a_branch_reads_neither_other_branches_nor_what_follows_its_anchor(method):
    target = head_target()
    lesson = lesson_of(target, head_for(target, HEADS[method]))
    (response,) = greedy_responses(target, 1)
    states, anchors = lesson.teacher.states(response), torch.tensor(response.anchors)

    together = lesson.drafter.read(response, states).propose(anchors, 3, greedy)

    for row, anchor in enumerate(anchors):
        so_far = type(response)(response.prompt, response.answer[: row + 1])
        alone = lesson.drafter.read(so_far, states[:anchor]).propose(anchor[None], 3, greedy)
        torch.testing.assert_close(together.logits[row], alone.logits[0], rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(
    ("method", "objective", "dtype"),
    [
        *(("dspark", objective, torch.float32) for objective in OBJECTIVES),
        ("dspark", "specopd", torch.bfloat16),
        ("eagle3", "branch-parallel", torch.bfloat16),
    ],
)
def test_a_few_steps_raise_accepted_length_on_unseen_prompts(method, objective, dtype):
    target = head_target()
    responses = greedy_responses(target, 48, max_tokens=16)
    lesson = lesson_of(target.to(dtype), head_for(target, HEADS[method]), length=3)
    trainer = Trainer(lesson, responses[24:], Training(OBJECTIVES[objective], 3e-3, batch_size=1, seed=0))
    before = [evaluate(lesson, response) for response in responses[:24]]

    for step in range(48):
        trainer.step((step + 0.5) / 48)

    assert gain(before, [evaluate(lesson, response) for response in responses[:24]]).low > 0


def test_the_target_reads_a_response_once_while_there_is_room_to_remember_it(monkeypatch):
    target, passes = head_target(), []
    first, second = greedy_responses(target, 2)
    target.register_forward_hook(lambda *_: passes.append(1))
    monkeypatch.setattr(teacher, "REMEMBERED_BYTES", 30_000)
    reader = lesson_of(target, head_for(target, HEADS["dflash"])).teacher

    states = [reader.states(response) for response in (first, second, first, second)]

    assert len(passes) == 3
    torch.testing.assert_close(states[:2], states[2:])


@pytest.mark.parametrize("method", HEADS)
def test_the_layout_is_written_back_and_only_the_heads_own_weights_change(cli, head_project, method):
    recipe = head_project(method)
    Path("small/dflash.py").write_text("raise SystemExit('never run')")

    result = cli("distill", recipe)

    assert "The new weights are in" in result.stdout, result.stderr
    old, new = (load_file(Path(folder, "model.safetensors")) for folder in ("small", OUT))
    assert {name: each.shape for name, each in new.items()} == {name: each.shape for name, each in old.items()}
    frozen = {name for name in old if name.startswith(("embed_tokens", "lm_head", "d2t", "t2d", "confidence_head"))}
    assert {name for name in old if torch.equal(old[name], new[name])} == frozen
    assert json.loads((OUT / "config.json").read_text()) == HEADS[method]
    assert (OUT / "dflash.py").exists()


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("method", HEADS)
def test_a_new_drafter_passes_lint_and_is_what_the_next_run_starts_from(cli, head_project, method, dtype):
    sections = {"vllm": {"args": {"dtype": dtype}}, "distill": {"new_drafter": {"method": method, "vocabulary": 12}}}
    recipe = head_project("ngram", speculation={"drafter": None, "options": {"prompt_lookup_max": 3}}, **sections)

    result = cli("distill", recipe)
    Path("site.yaml").write_text(json.dumps(printed_change(result.stdout)))
    cli("distill", recipe, "--site", "site.yaml", "--out", "drafters/again")

    assert cli("lint", "--strict", recipe, "--site", "site.yaml").exit_code == 0
    first, again = (json.loads(Path(each, "distill.json").read_text()) for each in (OUT, "drafters/again"))
    assert (again["method"], again["drafter"], again["before"]) == (method, "./drafters/tiny", first["after"])


@pytest.mark.parametrize("method", HEADS)
@pytest.mark.parametrize("name", ["google/gemma-4-31B-it", "google/gemma-4-26B-A4B-it", "Qwen/Qwen3.6-27B"])
def test_a_new_drafter_builds_for_a_real_target_and_splits_over_eight_gpus(shared_data, name, method):
    target = json.loads((shared_data / "checkpoints" / name / "config.json").read_text())
    with torch.device("meta"):
        config = network_of(blueprint_for(new_config(NewDrafter(method=method), target, 3))).config

    assert (config.hidden_size, config.num_attention_heads % 8) == (target["text_config"]["hidden_size"], 0)


def test_a_head_that_prompt_lookup_beats_fails_and_the_change_to_lookup_passes_lint(cli, head_project):
    recipe = head_project("dflash", prompts=40, smoke={"max_tokens": 60}, distill={"general_prompts": 6})

    result = cli("distill", recipe)

    assert (result.exit_code, "Prompt lookup beats it" in result.stdout) == (1, True)
    assert result.stdout.count("  ngram  ") == 2
    assert json.loads((OUT / "distill.json").read_text())["general"]["held_out_responses"] == 6
    Path("site.yaml").write_text(json.dumps(printed_change(result.stdout, 0)))
    assert '"method":"ngram"' in cli("render", recipe, "--site", "site.yaml", "--as", "command").stdout


def test_a_general_workload_that_does_not_fit_the_context_does_not_stop_the_run(cli, head_project):
    result = cli("distill", head_project("dflash", smoke={"max_tokens": 115}, distill={"general_prompts": 6}))

    assert "The general workload is not measured" in result.stderr
    assert json.loads((OUT / "distill.json").read_text())["general"] is None


def with_vision(family):
    """The catalogue's Qwen3.5 and Gemma 4 checkpoints wrap their language model in one that also sees."""
    text = head_target(f"{family}_text").config.to_dict() | {"pad_token_id": 0}
    vision = {"hidden_size": 16, "intermediate_size": 16, "depth": 1, "num_heads": 1, "out_hidden_size": 64}
    config = AutoConfig.for_model(family, text_config=text, vision_config=vision if family == "qwen3_5" else None)
    return AutoModelForImageTextToText.from_config(config)


@pytest.mark.parametrize(
    ("family", "objective"), [("qwen3_5", "specopd"), ("qwen3_5", "sequential"), ("gemma4", "specopd")]
)
def test_the_catalogues_families_of_target_are_trained_with(cli, head_project, family, objective):
    distill = {"objective": objective, "anchors": 3}
    result = cli("distill", head_project("dflash", target=with_vision(family), prompts=10, distill=distill))

    assert "The new weights are in" in result.stdout, result.stderr
    assert ("reported to corrupt" in result.stdout) == (family == "qwen3_5")


def change_tensors(**changes):
    tensors = load_file("small/model.safetensors") | {name.replace("__", "."): each for name, each in changes.items()}
    save_file({name: each.clone() for name, each in tensors.items() if each is not None}, "small/model.safetensors")


def change_config(**changes):
    Path("small/config.json").write_text(json.dumps(HEADS["eagle3"] | changes))


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda: change_tensors(d2t=None), "lacks 1 weights, such as d2t"),
        (lambda: change_tensors(d2t=torch.arange(12)), "does not map its vocabulary to distinct tokens"),
        (lambda: change_tensors(d2t=-torch.arange(12)), "does not map its vocabulary to distinct tokens"),
        (lambda: change_tensors(norm__weight=torch.full((64,), torch.nan)), "NaN or infinity in norm.weight"),
        (lambda: change_config(hidden_act="swiglu"), "Cannot build the drafter from its config"),
        (lambda: change_tensors(gate__weight=torch.ones(1)), "gate.weight, which its config does not explain"),
        (lambda: change_tensors(norm__weight=torch.ones(1)), "norm.weight in the shape (1,)"),
        (lambda: Path("small/model.safetensors").write_text("a Git LFS pointer"), "Cannot load ./small"),
        (lambda: Path("small/model.safetensors").rename("small/pytorch_model.bin"), "no safetensors weights"),
        (lambda: Path("small/mask_embedding.pt").touch(), "pickled mask_embedding.pt"),
        (lambda: change_config(quantization_config={"quant_method": "fp8"}), "it is quantized"),
        (lambda: change_config(rope_scaling={"rope_type": "dynamic", "factor": 2}), "dynamic rotary embeddings"),
        (lambda: change_config(eagle_config={"use_aux_hidden_state": False}), "only the target's last hidden state"),
        (lambda: change_config(eagle_aux_hidden_state_layer_ids=[2, 2, 5]), "layers 2, 2, 5"),
    ],
)
def test_a_checkpoint_that_cannot_be_trained_is_refused_before_any_response_is_written(cli, head_project, spoil, words):
    recipe = head_project("eagle3")
    spoil()

    result = cli("distill", recipe)

    assert (result.exit_code, words in result.stderr) == (1, True), result.stderr
    assert not Path("drafters").exists()
