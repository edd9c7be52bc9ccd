import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from specrecipe.facts.checkpoints import Checkpoint
from specrecipe.facts.checkpoints.digest import digest
from specrecipe.facts.checkpoints.tensors import Tensor
from specrecipe.plan.memory import estimate, smallest_layout
from tests.support.checkpoints import DENSE, HYBRID, LATENT, SLIDING, recipe_for, serving_with


def facts(config, tensors=None, **options):
    return digest("acme/model", "folder", config, tensors, **options)


def speculator(kind, **keys):
    declared = {"verifier": {"name_or_path": "acme/big"}, "proposal_methods": [{"speculative_tokens": 3}]}
    return {"speculators_model_type": kind, "speculators_config": declared, "transformer_layer_config": DENSE, **keys}


def plain(architecture, **keys):
    return DENSE | {"architectures": [architecture]} | keys


BLOCK = {"block_size": 8, "mask_token_id": 0, "aux_hidden_state_layer_ids": [2, 5]}
Z_LAB = {"block_size": 16, "dflash_config": {"mask_token_id": 7, "target_layer_ids": [1, 4]}}
DSPARK = {"block_size": 7, "mask_token_id": 7, "target_layer_ids": [1, 4]}
ASSISTANT = {"backbone_hidden_size": 1024, "text_config": DENSE | {"hidden_size": 256}}


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        (speculator("eagle3", eagle_aux_hidden_state_layer_ids=[2, 4, 5]), ("eagle3", "eagle3", (2, 4, 5), None)),
        (speculator("peagle"), ("peagle", "eagle3", None, None)),
        (speculator("dflash", **BLOCK), ("dflash", "dflash", (2, 5), 7)),
        (speculator("dflash2", **BLOCK, sample_from_anchor=True), ("dflash", "dflash", (2, 5), 8)),
        (speculator("dspine", **BLOCK), ("dflash", "dflash", (2, 5), 7)),
        (speculator("dspark", **BLOCK), ("dspark", "dspark", (2, 5), 7)),
        (speculator("mtp"), ("mtp", "mtp", None, None)),
        (plain("LlamaForCausalLMEagle3"), ("eagle3", "eagle3", None, None)),
        (plain("Eagle3DeepseekV2ForCausalLM"), ("eagle3", "eagle3", None, None)),
        (plain("LlamaForCausalLM", draft_vocab_size=8000), ("eagle3", "eagle3", None, None)),
        (plain("LlamaForCausalLMEagle3", ptd_token_id=5), ("peagle", "eagle3", None, None)),
        (plain("EagleLlama4ForCausalLM"), ("eagle", "eagle", None, None)),
        (plain("DFlashDraftModel", **Z_LAB), ("dflash", "dflash", (2, 5), 15)),
        (plain("DFlash2DraftModel", **Z_LAB), ("dflash", "dflash", (2, 5), 15)),
        (plain("HYV4DFlyModel", **Z_LAB), ("dfly", "dfly", (2, 5), 15)),
        (plain("Qwen3DSparkModel", **DSPARK), ("dspark", "dspark", (2, 5), 7)),
        (plain("DSparkDraftModel", **DSPARK, sample_from_anchor=False), ("dspark", "dspark", (2, 5), 6)),
        ({"model_type": "gemma4_assistant", **ASSISTANT}, ("gemma4_assistant", "mtp", None, None)),
        ({"model_type": "gemma4_unified_assistant", **ASSISTANT}, ("gemma4_assistant", "mtp", None, None)),
    ],
)
def test_drafter_formats(config, expected):
    drafter = facts(config)
    assert (
        drafter.drafter_format,
        drafter.method and drafter.method.name,
        drafter.tapped_layers,
        drafter.trained_length,
    ) == expected
    assert drafter.target_hidden_size == 1024


@pytest.mark.parametrize("config", [DENSE, LATENT, HYBRID, plain("Eagle2_5_VLForConditionalGeneration")])
def test_a_target_is_no_drafter(config):
    assert facts(config).lacks("drafter_format")


@pytest.mark.parametrize(("inputs", "expected"), [(2048, "eagle"), (3072, "eagle3")])
def test_tensors_tell_eagle_from_plain_llama(inputs, expected):
    assert facts(plain("LlamaForCausalLM"), {"fc.weight": Tensor((1024, inputs), 1)}).drafter_format == expected


def test_a_speculator_declares_its_target():
    drafter = facts(speculator("dflash", **BLOCK, target_hidden_size=2048))
    assert (drafter.verifier, drafter.intended_length, drafter.target_hidden_size) == ("acme/big", 3, 2048)
    assert drafter.mask_token == 0


@pytest.mark.parametrize(("model_type", "tapped"), [("deepseek_v4", (4, 6)), ("deepseek_v41", (3, 5))])
def test_built_in_dspark(model_type, tapped):
    target = facts(LATENT | {"model_type": model_type, "dspark_target_layer_ids": [3, 5], "dspark_block_size": 5})
    assert (target.built_in_dspark, target.drafter_format) == (True, None)
    assert (target.tapped_layers, target.trained_length) == (tapped, 5)


@pytest.mark.parametrize(
    ("config", "causal"),
    [
        (plain("DFlashDraftModel"), False),
        (plain("DFlashDraftModel", layer_types=["sliding_attention"] * 8), True),
        (plain("DFlashDraftModel", layer_types=SLIDING["layer_types"]), False),
        (plain("DFlashDraftModel", dflash_config={"causal": True}), True),
        (plain("DFlashDraftModel", dflash_config={"causal": True}, is_causal=False), False),
        (speculator("dflash"), False),
        (speculator("dflash", sliding_window_non_causal=False), True),
        (speculator("dspine"), True),
    ],
)
def test_causality(config, causal):
    assert facts(config).causal is causal


def test_a_gap_in_a_partial_config_is_unknown_not_absent():
    config = {"architectures": ["DFlashDraftModel"], "hidden_size": 1024, "num_attention_heads": 16}
    whole, partial = facts(config), facts(config, complete=False)
    assert (whole.lacks("mask_token"), whole.kv_heads, whole.causal, whole.rope_type) == (True, 16, False, "default")
    assert (partial.lacks("mask_token"), partial.kv_heads, partial.causal, partial.rope_type) == (False, *[None] * 3)


@pytest.mark.parametrize(
    ("keys", "length"),
    [
        ({}, 65536),
        ({"rope_scaling": {"type": "linear", "factor": 2}}, 131072),
        ({"rope_parameters": {"rope_type": "yarn", "factor": 4, "original_max_position_embeddings": 16384}}, 65536),
        ({"seq_length": 4096}, 4096),
        ({"model_max_length": 100000}, 100000),
    ],
)
def test_context_length(keys, length):
    assert facts(DENSE | keys).context_length == length


@pytest.mark.parametrize(
    ("config", "layers"),
    [
        (LATENT, 1),
        ({"text_config": HYBRID}, 1),
        (DENSE | {"mtp_config": {"num_nextn_predict_layers": 3}}, 3),
        (LATENT | {"num_mtp_modules": 7}, 7),
        (LATENT | {"num_nextn_predict_layers": 0}, None),
    ],
)
def test_declared_mtp_layers(config, layers):
    assert facts(config).mtp_layers == layers


@pytest.mark.parametrize(
    ("name", "is_mtp"),
    [
        ("mtp.fc.weight", True),
        ("model.mtp_layers.0.input_proj.weight", True),
        ("model.layers.8.eh_proj.weight", True),
        ("model.language_model.layers.8.enorm.weight", True),
        ("model.layers.7.mlp.weight", False),
        ("model.vision_tower.encoder.layers.26.mlp.weight", False),
    ],
)
def test_mtp_tensors(name, is_mtp):
    assert facts(LATENT, {name: Tensor((1,), 2)}).has_mtp_tensors is is_mtp


@pytest.mark.parametrize(
    ("quantization", "weight_format"),
    [
        ({"quant_method": "fp8"}, "fp8"),
        ({"quant_method": "mxfp4"}, "mxfp4"),
        ({"quant_method": "awq", "bits": 4}, "int4"),
        ({"quant_method": "modelopt", "quant_algo": "NVFP4"}, "nvfp4"),
        ({"quant_method": "quark", "global_quant_config": {"weight": {"dtype": "fp4"}}}, "mxfp4"),
        ({"config_groups": {"a": {"weights": {"num_bits": 4, "type": "float", "group_size": 16}}}}, "nvfp4"),
        ({"config_groups": {"a": {"weights": {"num_bits": 8}}, "b": {"weights": {"num_bits": 4}}}}, "int4"),
    ],
)
def test_quantized_weights_count_for_less(quantization, weight_format):
    quantized = facts(DENSE | {"quantization_config": quantization})
    assert quantized.weight_format == weight_format
    assert quantized.counted_bytes < 0.7 * facts(DENSE).counted_bytes


@pytest.mark.parametrize(
    "keys",
    [
        {"quantization_config": {"quant_method": "novel"}},
        {"hybrid_override_pattern": "M-M*"},
        {"compress_ratios": [4, 128]},
        {"layer_types": ["conv"] * 8},
    ],
)
def test_what_has_no_formula_is_not_counted(keys):
    assert facts(DENSE | keys).counted_bytes is None


ODD_KEYS = [*LATENT, *HYBRID, *SLIDING, *BLOCK, *Z_LAB, "text_config", "rope_scaling", "factor", "quantization_config"]
ODD_KEYS += ["speculators_config", "proposal_methods", "num_kv_shared_layers", "moe_layer_freq", "target_layer_ids"]
odd_keys = st.sampled_from(ODD_KEYS)
odd_values = st.recursive(
    st.none() | st.booleans() | st.integers(-2, 9) | st.integers(0, 2**41) | st.floats() | st.just("DFlash"),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(odd_keys, inner, max_size=2),
    max_leaves=3,
)


@settings(max_examples=120)
@given(st.sampled_from([DENSE, LATENT, HYBRID, plain("DFlashDraftModel")]), st.dictionaries(odd_keys, odd_values))
def test_any_config_gives_facts_that_can_be_locked_and_sized(config, damage):
    checkpoint = facts(config | damage)
    assert Checkpoint.from_record(checkpoint.model, checkpoint.origin, checkpoint.to_record()) == checkpoint
    recipe = recipe_for("acme/model", {"method": "mtp", "drafter": "acme/drafter", "proposal_length": 2})
    serving = serving_with(recipe, checkpoint, checkpoint)
    layout = smallest_layout(serving)
    assert estimate(serving).needed >= 0
    assert layout is None or estimate(serving._replace(layout=layout)).fits
