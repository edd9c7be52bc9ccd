import re

import pytest

from specrecipe.facts.published import sweeps, sweeps_for
from specrecipe.files import bundled
from specrecipe.recipe import load_recipe
from tests.support.checkpoints import BODY, DENSE, LATENT, write_checkpoint

MTP_HEAD = {"model.layers.8.eh_proj.weight": (8, 16)}
GPT_OSS, GPT_OSS_DRAFTER = "openai/gpt-oss-120b", "nvidia/gpt-oss-120b-Eagle3-v3"


@pytest.fixture
def init(cli, tmp_path):
    """The recipe that init writes, once lint has passed it."""

    def run(model, *options, gpu="MI300X", out="first.yaml"):
        result = cli("init", model, "--gpu", gpu, "--out", out, *options)
        assert (result.exit_code, result.stdout) == (0, ""), result.stderr
        assert cli("lint", out).exit_code == 0
        return load_recipe(tmp_path / out).recipe

    return run


def test_what_a_newcomer_reads(cli, snapshot):
    result = cli("init", "google/gemma-4-31B-it", "--gpu", "mi300x")
    assert result.exit_code == 0
    assert result.stdout + result.stderr == snapshot


@pytest.mark.parametrize("sweep", sweeps(), ids=lambda sweep: sweep.recipe)
def test_a_published_pair_brings_the_catalogues_settings(init, sweep):
    recipe = init(sweep.target, "--method", sweep.label.split()[-1], gpu=sweep.gpu)
    catalogue = load_recipe(bundled("recipes") / f"{sweep.recipe}.yaml").recipe
    assert (recipe.speculation, recipe.vllm, recipe.smoke) == (catalogue.speculation, catalogue.vllm, catalogue.smoke)
    assert recipe.hardware.tensor_parallel <= sweep.tensor_parallel


def test_it_lists_every_known_drafter_and_picks_the_fastest(init, tmp_path):
    assert init("Qwen/Qwen3-8B").speculation.method == "dspark"
    assert all(sweep.drafter in (tmp_path / "first.yaml").read_text() for sweep in sweeps_for("Qwen/Qwen3-8B"))


def test_an_older_release_gets_a_method_that_it_has(init):
    recipe = init("Qwen/Qwen3-8B", "--vllm-version", "0.21")
    assert (recipe.speculation.method, recipe.vllm.version) == ("dflash", "0.21.0")


@pytest.mark.parametrize(("gpu", "width"), [("MI300X", 4), ("MI355X", 2)])
def test_the_layout_is_the_smallest_that_fits(init, gpu, width):
    assert init("moonshotai/Kimi-K2.5", gpu=gpu).hardware.tensor_parallel == width


@pytest.mark.parametrize("typed", ["qwen/qwen3-8b", "Qwen3-8B", "https://huggingface.co/Qwen/Qwen3-8B/"])
def test_a_name_as_people_type_it(init, typed):
    assert init(typed).target.model == "Qwen/Qwen3-8B"


@pytest.mark.parametrize(
    ("config", "tensors", "method", "length"),
    [
        (LATENT, BODY | MTP_HEAD, "mtp", 3),
        (LATENT | {"num_nextn_predict_layers": 2}, BODY | MTP_HEAD, "mtp", 2),
        (LATENT, BODY, "ngram", 3),
        (DENSE | {"num_nextn_predict_layers": 1}, BODY | MTP_HEAD, "ngram", 3),
        (DENSE, BODY, "ngram", 3),
    ],
)
def test_an_unknown_model_is_read_from_the_hub(init, hub, config, tensors, method, length):
    hub.publish("acme/model", config, tensors)
    recipe = init("acme/model")
    assert (recipe.speculation.method, recipe.speculation.proposal_length) == (method, length)
    assert recipe.target.max_model_len == 32768


def test_a_folder_is_named_from_where_the_recipe_goes(init, tmp_path):
    write_checkpoint(tmp_path / "my model #1", LATENT, BODY | MTP_HEAD)
    recipe = init("my model #1", out="deploy/7b.yaml")
    assert (recipe.target.model, recipe.speculation.method, recipe.name) == ("../my model #1", "mtp", "my-model-1")


def test_a_folder_in_the_pod_gets_a_recipe_that_says_what_was_not_checked(init, tmp_path):
    assert init("/models/unseen").speculation.method == "ngram"
    assert "not checked" in (tmp_path / "first.yaml").read_text()


def test_a_model_too_large_for_one_node_spans_several(init, tmp_path):
    write_checkpoint(tmp_path / "huge", DENSE | {"intermediate_size": 2**25 + 2**24})
    hardware = init("./huge").hardware
    assert (hardware.tensor_parallel, hardware.pipeline_parallel, hardware.nodes) == (8, 2, 2)


def test_a_target_of_vllms_recipes_starts_as_published_without_the_hub(init, hub):
    recipe = init(GPT_OSS, gpu="MI355X")
    speculation = recipe.speculation
    assert (speculation.method, speculation.drafter, speculation.proposal_length) == ("eagle3", GPT_OSS_DRAFTER, 7)
    assert recipe.vllm.env["VLLM_ROCM_USE_AITER"] == "1"
    assert recipe.vllm.args["tool-call-parser"] == "openai"
    assert recipe.vllm.args["attention-backend"] == "ROCM_AITER_UNIFIED_ATTN"
    assert hub.requests == []


@pytest.mark.parametrize(("gpu", "layout"), [("MI300X", (16, 2)), ("MI355X", (8, 1))])
def test_the_published_layout_depends_on_the_gpu(init, gpu, layout):
    hardware = init("moonshotai/Kimi-K3", gpu=gpu).hardware
    assert (hardware.tensor_parallel, hardware.nodes) == layout


def test_a_methods_own_flags_come_with_it_alone(init):
    assert init("poolside/Laguna-XS-2.1", gpu="MI355X").vllm.args["moe-backend"] == "triton"
    assert (
        "moe-backend" not in init("poolside/Laguna-XS-2.1", "--method", "ngram", gpu="MI355X", out="b.yaml").vllm.args
    )


@pytest.mark.parametrize("model", ["zai-org/GLM-5.3", "Qwen/Qwen3.6-27B-FP8", "google/gemma-4-31B-it"])
def test_each_listed_drafter_can_be_chosen_without_the_hub(init, hub, tmp_path, model):
    init(model)
    listed = re.findall(r"^#   (\w+) +length (\d+) .* (\S+/\S+)$", (tmp_path / "first.yaml").read_text(), re.M)
    assert listed
    for number, (method, length, drafter) in enumerate(listed):
        chosen = init(model, "--drafter", drafter, out=f"other-{number}.yaml").speculation
        assert (chosen.method, chosen.proposal_length, chosen.drafter) == (method, int(length), drafter)
    assert hub.requests == []


def test_a_fine_tune_takes_a_published_drafter_with_its_method_and_length(init):
    speculation = init("/models/tuned", "--drafter", GPT_OSS_DRAFTER).speculation
    assert (speculation.method, speculation.proposal_length) == ("eagle3", 7)


def test_an_unknown_drafter_is_read_from_the_hub(init, hub):
    hub.publish("acme/model", DENSE, BODY)
    hub.publish("acme/small", DENSE | {"num_hidden_layers": 2}, BODY)
    assert init("acme/model", "--drafter", "acme/small").speculation.method == "draft_model"


def test_without_the_hub_an_unknown_drafter_needs_its_method(init, cli, hub):
    hub.status = 503
    refused = cli("init", GPT_OSS, "--gpu", "MI355X", "--drafter", "acme/drafter")
    assert (refused.exit_code, "pass the drafter's --method" in refused.stderr) == (3, True)
    assert init(GPT_OSS, "--drafter", "acme/drafter", "--method", "eagle3").speculation.drafter == "acme/drafter"


@pytest.mark.parametrize(
    ("model", "gpu", "caveat"),
    [
        ("zai-org/GLM-5.3", "MI355X", "is not marked as verified on MI355X"),
        ("zai-org/GLM-5.1", "MI355X", "uses speculation on MI300X, MI325X, MI350X, but not on MI355X"),
        ("moonshotai/Kimi-K3.1-Pro", "MI325X", "may hold code that the release lacks"),
        ("openbmb/MiniCPM-OCR-1.0", "MI355X", "Left out the published --trust-request-mm-kwargs"),
        ("stepfun-ai/Step-3.7-Flash", "MI325X", "Left out the published --disable-cascade-attn"),
    ],
)
def test_a_caveat_is_in_the_recipe_and_on_the_terminal(cli, model, gpu, caveat):
    result = cli("init", model, "--gpu", gpu)
    assert (result.exit_code, caveat in result.stdout, caveat in result.stderr) == (0, True, True)


def test_on_a_cpu_nothing_of_rocm_comes_along(init):
    vllm = init("Qwen/Qwen3.6-35B-A3B", gpu="cpu").vllm
    assert (vllm.env, list(vllm.args)) == ({}, ["enforce-eager", "max-num-seqs", "kv-cache-memory-bytes"])


def test_it_overwrites_nothing(cli, tmp_path):
    (tmp_path / "mine.yaml").write_text("mine")
    assert cli("init", "Qwen/Qwen3-8B", "--gpu", "MI300X", "--out", "mine.yaml").exit_code == 2
    assert (tmp_path / "mine.yaml").read_text() == "mine"


@pytest.mark.parametrize(
    ("words", "exit_code", "complaint"),
    [
        (["Qwen/Qwen3-8B", "--gpu", "H100"], 2, "Choose from: MI300X"),
        (["Qwen/Qwen3-8B", "--method", "mtp"], 2, "Choose from: dspark, dflash, eagle3, ngram."),
        (["Qwen/Qwen3-8B", "--vllm-version", "latest"], 2, "must be a vLLM release"),
        (["Qwen/Qwen3-8B", "--method", "dspark", "--vllm-version", "0.21"], 1, "would work with vLLM 0.21"),
        (["z-lab/Qwen3-8B-DFlash-b16"], 2, "Name its target, Qwen/Qwen3-8B."),
        (["google/gemma4-31B-it"], 1, "did you mean google/gemma-4-31B-it?"),
        ([GPT_OSS_DRAFTER], 2, f"Name its target, {GPT_OSS}."),
        ([GPT_OSS, "--drafter", "z-lab/Qwen3.6-27B-DFlash"], 1, "has a vocabulary of 248,320 tokens"),
        ([GPT_OSS, "--drafter", "nvidia/gpt-oss-120b-Eagel3-v3"], 1, f"did you mean {GPT_OSS_DRAFTER}?"),
        ([GPT_OSS, "--drafter", "/models/unseen"], 2, "Pass --method."),
        ([GPT_OSS, "--drafter", GPT_OSS_DRAFTER, "--method", "ngram"], 2, "ngram loads no drafter."),
        (["tencent/Hy4"], 1, "The recipes offer it on MI350X, MI355X."),
        (["amd/GLM-5.2-MXFP4"], 1, "On MI300X the recipes offer zai-org/GLM-5.2-FP8, "),
        (["zai-org/GLM-5.3", "--method", "eagle3"], 1, "The recipes offer it with mtp, dspark."),
        (["openbmb/MiniCPM5-15B-A2.5B"], 1, "Or pass --vllm-version 0.36.0."),
        (["./absent"], 2, "holds no config.json"),
        (["two words"], 1, "is not a hub id"),
        ([" "], 2, "empty"),
    ],
)
def test_mistakes_are_explained(cli, hub, words, exit_code, complaint):
    result = cli("init", "--gpu", "MI300X", *words)
    assert (result.exit_code, result.stdout) == (exit_code, "")
    assert complaint in result.stderr
