"""What the differential test cannot reach: other releases, unknown facts, and loads that are declared elsewhere."""

import pytest

from specrecipe.facts.attention import PLAIN, AttentionLayer, attention_of
from specrecipe.facts.releases import known_versions
from tests.support.mutations import merged, sound_recipe

AITER = {"VLLM_ROCM_USE_AITER": 1}
SHUFFLED = AITER | {"VLLM_ROCM_SHUFFLE_KV_CACHE_LAYOUT": 1}


@pytest.fixture
def found(findings):
    def lint(rule, pair=("dense", "ngram", None), **change):
        return [one for one in findings(sound_recipe(*pair), **change) if one.rule == rule]

    return lint


def severities(findings):
    return [finding.severity for finding in findings]


@pytest.mark.parametrize("architecture", ["gfx942", "gfx950"])
@pytest.mark.parametrize("version", known_versions())
def test_every_backend_that_a_release_tries_was_asked(version, architecture):
    facts = attention_of(version, architecture)
    tried = facts.offered(AttentionLayer(), facts.switches)
    assert [backend.name for backend in tried if backend.runs and not backend.kind] == []
    assert {backend.name for backend in tried if backend.runs} >= {"TRITON_ATTN", "ROCM_AITER_FA", "ROCM_AITER_MLA"}
    assert facts.backends["TRITON_ATTN"].serves(AttentionLayer((PLAIN,), 128, "fp8", 16))
    assert not facts.backends["FLASH_ATTN"].runs
    assert "deepseek_v3" in facts.mla_model_types


@pytest.mark.parametrize(
    ("version", "gpu", "expected"),
    [
        ("0.21.0", "MI300X", []),
        ("0.29.0", "MI355X", ["error"]),
        ("0.30.0", "MI355X", []),
        ("0.30.0", "MI325X", ["error"]),
    ],
)
def test_the_indexer_needs_aiter_by_release_and_gpu(found, version, gpu, expected):
    findings = found("sparse-without-aiter", ("sparse", "none", None), vllm={"version": version}, hardware={"gpu": gpu})
    assert severities(findings) == expected


def test_another_image_may_switch_aiter_on_itself(found):
    image = {"image": "example/vllm:1"}
    assert found("sparse-without-aiter", ("sparse", "none", None), vllm=image) == []
    off = image | {"env": {"VLLM_ROCM_USE_AITER": 0}}
    assert severities(found("sparse-without-aiter", ("sparse", "none", None), vllm=off)) == ["warning"]


@pytest.mark.parametrize(
    ("pair", "change", "expected"),
    [
        (("dense", "none", None), {}, []),
        (("dense", "ngram", None), {}, ["error"]),
        (("dense", "ngram", None), {"target": {"model": "example/unknown"}}, ["warning"]),
        (("dense", "ngram", None), {"vllm": {"args": {"attention-backend": "TRITON_ATTN"}}}, []),
    ],
)
def test_the_shuffled_layout_fails_only_aiters_flash_attention_with_drafts(found, pair, change, expected):
    shuffled = {"vllm": {"env": SHUFFLED, "args": {"attention-backend": "ROCM_AITER_FA"}}}
    assert severities(found("cache-layout", pair, **merged(shuffled, change))) == expected


def test_a_backend_of_another_platform_is_refused_only_where_it_would_run(found):
    flash = {"attention_backend": "FLASH_ATTN"}
    unknown_drafter = {"method": "eagle3", "drafter": "example/unknown", "options": flash}
    assert severities(found("unknown-backend", speculation=unknown_drafter)) == ["error"]
    assert found("unknown-backend", speculation={"options": flash}) == []
    assert found("unknown-backend", vllm={"args": {"mm-encoder-attn-backend": "FLASH_ATTN"}}) == []
    own = found("unknown-backend", ("sparse", "none", None), vllm={"args": {"attention-backend": "FLASHMLA"}})
    assert severities(own) == ["warning"]


@pytest.mark.parametrize(("version", "expected"), [("0.33.0", []), ("0.34.0", ["error"])])
def test_a_drafter_is_held_to_the_targets_backend_where_it_always_inherits_it(found, version, expected):
    vllm = {"version": version, "args": {"attention-backend": "TRITON_MLA"}}
    assert severities(found("unfit-backend", ("mla", "eagle3", "eagle3"), vllm=vllm)) == expected


def test_unknown_causality_is_reported_as_not_checked(found):
    def notes(**options):
        drafter = {"method": "dflash", "drafter": "z-lab/Qwen3.5-27B-DFlash", "options": options}
        findings = found("not-checked", target={"model": "Qwen/Qwen3.5-27B"}, speculation=drafter)
        return " ".join(finding.message for finding in findings)

    assert "whether its attention backend supports it" in notes(attention_backend="ROCM_AITER_UNIFIED_ATTN")
    assert "attention backend" not in notes()


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({}, ["note"]),
        ({"smoke": {"concurrency": 200}}, ["warning"]),
        ({"smoke": {"concurrency": 200}, "hardware": {"data_parallel": 2}}, ["note"]),
        ({"smoke": {"concurrency": 200}, "vllm": {"args": {"max-num-seqs": 64}}}, []),
        ({"kubernetes": {"autoscale": {"max": 4, "requests_per_replica": 200}}}, ["warning"]),
        ({"vllm": {"args": {"max-num-seqs": 200, "max-num-active-seqs": 64}}}, []),
        ({"vllm": {"args": {"enforce-eager": True}}, "hardware": {"gpu": "cpu"}}, []),
    ],
)
def test_a_batch_without_a_graph_is_a_warning_where_a_declared_load_reaches_it(found, change, expected):
    assert severities(found("batch-without-graph", **change)) == expected


def test_the_remedy_names_a_limit_that_the_release_has(found):
    (finding,) = found("batch-without-graph", vllm={"version": "0.33.0", "args": {"max-num-seqs": 200}})
    assert finding.remedy.startswith("Set --max-cudagraph-capture-size to 1040,")
