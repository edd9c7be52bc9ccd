"""How a page of vLLM's recipes becomes commands and facts, on a made-up page."""

import json

import pytest
import yaml

from scripts.vllm_recipes.commands import speculative_commands
from scripts.vllm_recipes.facts import fact_files
from scripts.vllm_recipes.pages import placements
from specrecipe.facts.vllm_recipes import FAMILIES_FILE, SETUPS_FILE

PAGE = yaml.safe_load("""
meta:
  description: A sentence that stays behind.
  tasks: [text]
  hardware: {mi300x: verified, mi325x: unsupported}
model:
  model_id: acme/big
  base_args: [--block-size, 16]
variants:
  default: {precision: bf16, vram_minimum_gb: 250}
  green: {precision: nvfp4, vram_minimum_gb: 70, model_id: acme/big-NVFP4}
  small: {precision: mxfp4, vram_minimum_gb: 70, model_id: acme/big-MXFP4, supported_hardware: ["arch:gfx950"]}
compatible_strategies: [single_node_tp, multi_node_tp_pp]
hardware_overrides:
  amd: {extra_args: [--block-size=64], extra_env: {VLLM_ROCM_USE_AITER: 1}}
opt_in_features: [text_only]
features:
  reasoning: {args: [--reasoning-parser, qwen3]}
  text_only: {args: [--language-model-only]}
  spec_decoding:
    default_mode: eagle
    modes:
      head:
        args: [--speculative-config.method, qwen3_next_mtp, --speculative-config.num_speculative_tokens, 2]
      eagle:
        args: [--speculative-config, '{"method": "eagle3", "model": "acme/eagle", "num_speculative_tokens": 3}']
      block:
        hardware: {amd: unsupported}
        args: [--speculative-config, '{"method": "dflash", "model": "acme/block", "num_speculative_tokens": 7}']
presets:
  busy:
    hardware: mi300x
    strategy: single_node_tp
    remove_args: [--reasoning-parser]
    points:
      wide: {tp: 4, json_args: {--speculative-config: {num_speculative_tokens: 1}}}
""")


@pytest.fixture
def facts(tmp_path):
    (folder := tmp_path / "models" / "acme").mkdir(parents=True)
    (folder / "big.yaml").write_text(yaml.safe_dump(PAGE, sort_keys=False))
    return fact_files(tmp_path)


def test_a_variant_is_placed_on_the_gpus_that_nothing_rules_out():
    assert [(one.variant_name, one.gpu.name) for one in placements(PAGE)] == [
        *(("default", gpu) for gpu in ("MI300X", "MI350X", "MI355X")),
        *(("small", gpu) for gpu in ("MI350X", "MI355X")),
    ]


def test_there_is_a_command_for_each_strategy_mode_and_tuned_point():
    commands = {one.label.partition("MI300X ")[2]: one for one in speculative_commands(next(placements(PAGE)))}
    assert list(commands) == [
        "single_node_tp eagle",
        "single_node_tp head",
        "single_node_tp eagle busy wide",
        "multi_node_tp_pp eagle",
        "multi_node_tp_pp head",
    ]
    assert str(commands["single_node_tp eagle busy wide"]) == (
        "VLLM_ROCM_USE_AITER=1 vllm serve acme/big --block-size 64 --tensor-parallel-size 4 --speculative-config "
        """'{"method": "eagle3", "model": "acme/eagle", "num_speculative_tokens": 1}'"""
    )
    assert commands["multi_node_tp_pp head"].flags["--nnodes"] == ["2"]


def test_a_setup_holds_amds_settings_and_the_default_mode_first(facts):
    narrow, roomy = json.loads(facts[SETUPS_FILE])["setups"]["acme/big"]
    assert narrow == {
        "gpus": ["MI300X"],
        "verified": ["MI300X"],
        "family": "acme/big",
        "args": {"block-size": "64", "tensor-parallel-size": "8", "reasoning-parser": "qwen3"},
        "env": {"VLLM_ROCM_USE_AITER": "1"},
        "speculations": [{"method": "eagle3", "length": 3, "drafter": "acme/eagle"}, {"method": "mtp", "length": 2}],
    }
    assert (roomy["gpus"], roomy["args"]["tensor-parallel-size"]) == (["MI350X", "MI355X"], "1")


def test_a_family_holds_the_names_of_every_kind_of_hardware(facts):
    assert json.loads(facts[FAMILIES_FILE])["families"]["acme/big"] == {
        "checkpoints": {"acme/big": "bf16", "acme/big-NVFP4": "nvfp4", "acme/big-MXFP4": "mxfp4"},
        "drafters": {"acme/eagle": ["eagle3", 3], "acme/block": ["dflash", 7]},
    }


def test_each_file_gives_credit_and_carries_no_sentence(facts):
    for text in facts.values():
        assert "vLLM project's contributors (Apache-2.0)" in json.loads(text)["source"]
        assert PAGE["meta"]["description"] not in text
