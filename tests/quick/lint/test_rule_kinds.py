"""The neighbours of a reported fault: other ways to make it, and healthy recipes that look like it."""

import pytest

from specrecipe.facts.checkpoints.digest import digest
from tests.support.checkpoints import HYBRID, write_checkpoint
from tests.support.mutations import sound_recipe
from tests.support.tiny_models import CONFIGS

MTP, DSPARK = sound_recipe("mla", "mtp", None), sound_recipe("built-in-dspark", "dspark", None)
LINEAR = sound_recipe("dense", "none", None) | {"target": {"model": "Qwen/Qwen3.5-35B-A3B", "max_model_len": 8192}}
QUANTIZED_ONLY = "aiter_triton_mxfp4_bf16"


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        *((name, True) for name in ("mtp.*", "mtp*", r"re:^mtp\..*", "re:.*mtp.*", "model.layers.8.*")),
        ("mtp.layers.0.mlp.experts.3.down_proj", True),
        *((name, False) for name in ("mtp.fc", "mtp.layers.0.mlp.gate", "mtp.layers.0.mlp.shared_experts", "*")),
        ("model.layers.7.*", False),
        ("re:(a+)+$", False),
    ],
)
def test_an_exclusion_counts_only_if_it_covers_the_heads_experts(pattern, expected):
    config = CONFIGS["mla"] | {"quantization_config": {"quant_method": "quark", "exclude": ["lm_head", pattern]}}
    assert digest("model", "folder", config).unquantized_mtp is expected


@pytest.mark.parametrize(
    ("excluded", "args", "options", "expected"),
    [
        ("mtp.*", {"moe-backend": QUANTIZED_ONLY}, {}, "warning"),
        ("mtp.*", {"kernel-config": {"moe_backend": QUANTIZED_ONLY}}, {}, "warning"),
        ("mtp.*", {}, {"moe_backend": QUANTIZED_ONLY}, "warning"),
        ("mtp.*", {"moe-backend": QUANTIZED_ONLY}, {"moe_backend": "triton"}, None),
        ("mtp.*", {"moe-backend": "aiter"}, {}, None),
        ("mtp.*", {"moe-backend": "marlin"}, {}, None),  # vLLM chooses another by itself
        ("lm_head", {"moe-backend": QUANTIZED_ONLY}, {}, None),
    ],
    ids=str,
)
def test_the_backend_that_reaches_the_head_is_judged(excluded, args, options, expected, folder, complaints):
    name = f"excluding-{excluded[:3]}"
    quantization = {"quantization_config": {"quant_method": "quark", "exclude": [excluded]}}
    write_checkpoint(folder / name, CONFIGS["mla"] | quantization)
    found = complaints(MTP, target={"model": f"./{name}"}, vllm={"args": args}, speculation={"options": options})
    assert found.get("unquantized-experts") == expected


def test_weights_that_are_quantized_on_loading_or_out_of_sight_may_take_any_backend(complaints):
    args = {"moe-backend": QUANTIZED_ONLY}
    assert complaints(MTP, vllm={"args": args}) == {"unquantized-experts": "error"}
    assert complaints(MTP, vllm={"args": args | {"quantization": "fp8"}}) == {}
    assert complaints(MTP, vllm={"args": args}, target={"model": "/models/ours", "shapes_from": "./models/mla"}) == {}


@pytest.mark.parametrize(
    ("version", "args", "is_refused"),
    [
        ("0.26.0", {"enable-prefix-caching": True, "max-num-batched-tokens": 1055}, True),
        ("0.26.0", {"enable-prefix-caching": True, "max-num-batched-tokens": 1056}, False),
        ("0.26.0", {"enable-prefix-caching": True, "long-prefill-token-threshold": 512}, True),
        ("0.26.0", {"max-num-batched-tokens": 1024}, False),
        ("0.27.0", {"enable-prefix-caching": True, "max-num-batched-tokens": 1024}, False),
        ("0.27.0", {"enable-chunked-prefill": False}, False),
        ("0.28.0", {"enable-chunked-prefill": False}, True),
        ("0.34.0", {"enable-chunked-prefill": False, "enable-prefix-caching": False}, False),
        ("0.35.0", {"enable-chunked-prefill": False}, False),
        ("0.35.0", {"disable-chunked-mm-input": True}, True),
        ("0.35.0", {"num-gpu-blocks-override": 512, "enforce-eager": True}, False),
    ],
    ids=str,
)
def test_what_a_cache_of_states_rules_out_depends_on_the_release(version, args, is_refused, complaints):
    assert ("state-cache" in complaints(LINEAR, vllm={"version": version, "args": args})) is is_refused


@pytest.mark.parametrize(
    ("args", "expected"),
    [
        ({}, {"memory-fit": "error"}),
        ({"max-num-seqs": 64}, {}),
        ({"enforce-eager": True}, {"batch-without-graph": "warning"}),
        ({"compilation-config": {"cudagraph_mode": "PIECEWISE"}}, {}),
    ],
    ids=str,
)
def test_a_stated_cache_must_hold_a_block_for_each_request_of_a_full_graph(args, expected, folder, complaints):
    write_checkpoint(folder / "hybrid", HYBRID)
    found = complaints(LINEAR, target={"model": "./hybrid"}, vllm={"args": args | {"kv-cache-memory-bytes": "1G"}})
    assert found == expected


@pytest.mark.parametrize(
    ("change", "is_refused"),
    [
        ({"vllm": {"env": {"HF_HUB_OFFLINE": "yes"}}}, True),
        ({"vllm": {"env": {"TRANSFORMERS_OFFLINE": 1}}}, True),
        ({"vllm": {"env": {"HF_HUB_OFFLINE": 0, "TRANSFORMERS_OFFLINE": 1}}}, False),
        ({"vllm": {"env": {"HF_HUB_OFFLINE": 0}}, "kubernetes": {"offline": True}}, False),
        ({"vllm": {"env": {"HF_HUB_OFFLINE": 1, "HF_HOME": "/models/hub"}}}, False),
    ],
    ids=str,
)
def test_offline_is_read_as_the_hubs_client_reads_it(change, is_refused, complaints):
    assert ("offline-without-checkpoints" in complaints(LINEAR, **change)) is is_refused


@pytest.mark.parametrize(
    ("label", "of_mi325x", "of_another"),
    [
        ("amd.com/gpu.product-name", "AMD_Instinct_MI325_OAM", "AMD_Instinct_MI355_OAM"),
        ("amd.com/gpu.product-name", "AMD_Instinct_MI325X", "AMD_Instinct_MI300X_VF"),
        ("beta.amd.com/gpu.device-id", "74b9", "74a1"),
        ("amd.com/gpu.vram", "256G", "192G"),
        ("amd.com/gpu.vram", "32G", "288G"),
        ("amd.com/gpu.cu-count", "304", "256"),
    ],
)
def test_a_label_of_another_gpu_matches_no_node(label, of_mi325x, of_another, complaints):
    def selecting(value, **placement):
        placement["node_selector"] = {label: value}
        return complaints(hardware={"gpu": "MI325X"}, kubernetes={"placement": placement})

    assert selecting(of_mi325x) == {}
    assert selecting(of_another) == {"selector-against-gpu": "error"}
    assert selecting(of_another, match_device_id=False) == {"selector-against-gpu": "warning"}


@pytest.mark.parametrize(
    "selector", [{"feature.node.kubernetes.io/amd-gpu-mi300x": "true"}, {"amd.com/gpu.device-id.74a1": "8"}], ids=str
)
def test_a_patch_can_select_another_gpu_by_a_labels_key(selector, complaints):
    site = {"pod_patch": {"spec": {"nodeSelector": selector}}}
    assert complaints(kubernetes=site) == {}
    assert complaints(kubernetes=site, hardware={"gpu": "MI355X"}) == {"selector-against-gpu": "error"}


def test_only_a_drafter_inside_the_target_is_lost_in_an_object_store(complaints):
    stored = {"model": "s3://models/ours", "shapes_from": "./models/built-in-dspark"}
    assert complaints(DSPARK, target=stored) == {"object-store": "error"}
    assert "object-store" not in complaints(DSPARK, target=stored, speculation={"drafter": "./models/dspark"})
    assert "object-store" not in complaints(target=stored, vllm={"version": "0.23.0"})


def test_sleep_is_remarked_on_where_a_drafter_has_weights_that_are_not_kept(findings):
    def remarks(*recipe, version="0.35.0", kept=None):
        args = {"enable-sleep-mode": True, "sleep-preserve-parameter-names": kept}
        return any(
            one.rule == "sleep-discards-drafter" for one in findings(*recipe, vllm={"version": version, "args": args})
        )

    assert not remarks()
    assert not remarks(MTP, kept=["lm_head.*", "draft.*"])
    assert remarks(MTP, kept=["lm_head.*"])
    assert remarks(MTP, kept=["draft.*"], version="0.31.0")


@pytest.mark.parametrize(
    ("target", "versions"), [("dense", ["0.26.0", "0.34.0"]), ("moe", ["0.25.1", "0.26.0", "0.34.0", "0.35.0"])]
)
def test_data_parallelism_upsets_a_schedule_in_some_releases(target, versions, complaints):
    recipe = sound_recipe(target, "eagle3", "eagle3")
    change = {"hardware": {"data_parallel": 2}, "speculation": {"schedule": [[1, 8, 1]]}}
    tried = ["0.25.1", "0.26.0", "0.34.0", "0.35.0"]
    assert [
        one for one in tried if "ignored-schedule" in complaints(recipe, vllm={"version": one}, **change)
    ] == versions


def test_a_block_drafters_context_is_stretched_later_than_an_eagles(folder, complaints):
    write_checkpoint(folder / "short-dflash", CONFIGS["dflash"] | {"max_position_embeddings": 2048})
    recipe, short = sound_recipe("dense", "dflash", "dflash"), {"drafter": "./short-dflash"}
    assert complaints(recipe, speculation=short, vllm={"version": "0.32.0"}).get("drafter-context") == "warning"
    assert "drafter-context" not in complaints(recipe, speculation=short, vllm={"version": "0.33.0"})


def test_the_indexer_of_deepseek_v32_never_verifies_adaptively_on_rocm(folder, complaints):
    write_checkpoint(folder / "sparse", CONFIGS["mla"] | {"architectures": ["GlmMoeDsaForCausalLM"]})
    adaptive = {"options": {"enable_adaptive_verification": True}}
    assert complaints(MTP, target={"model": "./sparse"}, speculation=adaptive).get("adaptive-verification") == "error"
