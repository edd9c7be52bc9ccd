"""Faults that pass vLLM's configuration and that lint refuses: a real server does fail at them."""

import json
import urllib.error
import urllib.request

import pytest

from specrecipe.yaml_text import yaml_text
from tests.lab.direct_http import open_directly
from tests.support.real_servers import rendered, serving, tiny_recipe

FAULTS = {  # the method, the lab's drafter, and what is changed in its config
    "no-mtp-head": ("mtp", None, {}),
    "missing-drafter": ("dspark", None, {}),
    "drafter-format": ("draft_model", "eagle3", {}),
    "drafter-width": ("eagle3", "eagle3", {"hidden_size": 256}),
    "drafter-layers": ("dflash", "dflash", {"dflash_config": {"mask_token_id": 3, "target_layer_ids": [1, 3, 9]}}),
    "no-mask-token": ("dflash", "dflash", {"dflash_config": {"target_layer_ids": [1, 3, 5]}}),
}
DIES_OF = {
    "no-mtp-head": "Duplicate layer name",
    "missing-drafter": "Model config must specify `dflash_config.mask_token_id`",
    "drafter-format": "missing 1 required positional argument: 'hidden_states'",
    "drafter-width": "mat1 and mat2 shapes cannot be multiplied",
    "drafter-layers": "expects 384 concatenated aux hidden features but received 256",
    "no-mask-token": "Model config must specify `dflash_config.mask_token_id`",
}


def faulty_recipe(rule, lab, folder):
    method, drafter, change = FAULTS[rule]
    recipe = tiny_recipe(lab, "qwen3", {"method": method, "proposal_length": 3})
    if drafter:
        config = json.loads((lab.tiny / drafter / "config.json").read_text())
        (folder / "drafter").mkdir()
        (folder / "drafter" / "config.json").write_text(json.dumps(config | change))
        recipe["speculation"]["drafter"] = str(folder / "drafter")
    return recipe


def answers(lab, folder):
    body = json.dumps({"prompt": "One, two,", "max_tokens": 6, "ignore_eos": True}).encode()
    try:
        with serving(lab, folder) as server:
            request = urllib.request.Request(f"{server.url}/v1/completions", body, {"Content-Type": "application/json"})
            return open_directly(request, timeout=300).status == 200
    except (AssertionError, urllib.error.HTTPError):
        return False


@pytest.mark.parametrize("rule", FAULTS)
def test_the_server_passes_its_configuration_and_fails_in_the_engine(rule, cli, lab, write_recipe, tmp_path):
    text = yaml_text([faulty_recipe(rule, lab, tmp_path)])
    assert f"error[{rule}]" in cli("lint", write_recipe(text)).stdout
    folder = rendered(cli, write_recipe(f"# specrecipe: ignore[{rule}] to see vLLM fail\n{text}"), tmp_path / "k8s")
    assert not answers(lab, folder)
    _, _, in_the_engine = (folder.parent / "server.log").read_text().partition("Initializing a V1 LLM engine")
    assert DIES_OF[rule] in in_the_engine
