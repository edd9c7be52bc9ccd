"""The memory formulas against vLLM's own model classes and cache planning, for a pretended MI300X."""

import json
import os
import subprocess

import pytest

from specrecipe.plan import build_plan
from specrecipe.plan.memory import block_tokens, estimate, gibibytes, serving_of
from specrecipe.plan.memory.blocks import block_bytes
from specrecipe.recipe import load_recipe
from specrecipe.yaml_text import yaml_text
from tests.lab.vllm import scripts
from tests.support.checkpoints import DENSE, HYBRID, LATENT, recipe_for, write_checkpoint
from tests.support.paths import ROOT, SHARED_DATA

MTP = {"method": "mtp", "proposal_length": 7}
# A config of our own or a public model's name, its tensor parallelism, and the rest of the recipe.
CASES = {
    "gqa-repeated-heads": (DENSE, 8, {"args": {"kv-cache-dtype": "fp8"}}),
    "mla": (LATENT, 1, {}),
    "linear-attention": (HYBRID, 2, {"speculation": MTP}),
    "linear-attention-uncached": (HYBRID, 1, {"speculation": MTP, "args": {"enable-prefix-caching": False}}),
    "llama-70b": ("meta-llama/Llama-3.1-70B-Instruct", 2, {}),
    "gemma-4-26b": ("google/gemma-4-26B-A4B-it", 2, {}),
    "gemma-4-31b": ("google/gemma-4-31B-it", 8, {}),
    "qwen3.5-122b": ("Qwen/Qwen3.5-122B-A10B", 4, {"speculation": MTP}),
    "deepseek-v3": ("deepseek-ai/DeepSeek-V3", 8, {}),
    "gpt-oss-120b": ("openai/gpt-oss-120b", 2, {}),
}


@pytest.fixture(scope="module")
def recipes(tmp_path_factory):
    root, loaded = tmp_path_factory.mktemp("memory"), {}
    for name, (model, width, sections) in CASES.items():
        public = isinstance(model, str)
        folder = SHARED_DATA / "checkpoints" / model if public else write_checkpoint(root / name, model)
        if folder.is_dir():
            path = root / f"{name}.yaml"
            path.write_text(yaml_text([recipe_for(str(folder), hardware={"tensor_parallel": width}, **sections)]))
            loaded[name] = load_recipe(path)
    return loaded


@pytest.fixture(scope="module")
def allocated(lab, recipes):
    paths = f"{lab.root / 'scripts' / 'rocm'}:{lab.root / 'judge-packages'}"
    homes = {"VLLM_CACHE_ROOT": str(lab.root / "cache"), "VLLM_CONFIG_ROOT": str(lab.root / "config")}
    result = subprocess.run(
        [lab.python, "-P", ROOT / "tests" / "support" / "vllm_memory.py"],
        input=json.dumps({name: build_plan(loaded).argv[2:] for name, loaded in recipes.items()}),
        env=os.environ
        | scripts.PRIVATE
        | scripts.ON_PRETENDED_ROCM
        | homes
        | {"PYTHONPATH": paths, "LAB_GPU": "MI300X"},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr[-4000:]
    return json.loads(result.stdout)


@pytest.mark.parametrize("name", CASES)
def test_the_estimate_is_a_close_lower_bound(request, recipes, allocated, name):
    if name not in recipes:
        request.getfixturevalue("shared_data")
    loaded, real = recipes[name], allocated[name]
    need = estimate(serving_of(build_plan(loaded)))
    weights = need.target_weights.size
    cache = sum(part.size for part in need.parts if part.is_cache and not part.name.startswith("drafter"))
    print(f"\n{name}: weights {gibibytes(weights)} of {gibibytes(real['weights'])},", end=" ")
    print(f"cache {gibibytes(cache)} of {gibibytes(real['cache'])}")
    assert 0.75 <= weights / real["weights"] <= 1
    assert 0.9 <= cache / real["cache"] <= 1
    if need.serving.target.linear_layers:
        size, tokens = block_bytes(need.serving), block_tokens(need.serving)
        print(f"block {gibibytes(size)} of {gibibytes(real['block_bytes'])}, {tokens} of {real['block_tokens']} tokens")
        assert 0.9 <= size / real["block_bytes"] <= 1
        assert 0.9 <= tokens / real["block_tokens"] <= 1
