"""The three real servers that these tests share. Each starts when it is first asked for."""

import json

import pytest

from specrecipe.yaml_text import yaml_text
from tests.support.real_servers import CPU_RECIPE, rendered, serving, tiny_recipe, write_site

SYNTHETIC_RATES = [0.9, 0.6, 0.3]


@pytest.fixture(scope="session")
def cpu_server(cli, lab, tmp_path_factory):
    """The CPU recipe, behind an API key."""
    folder = rendered(cli, CPU_RECIPE, tmp_path_factory.mktemp("cpu") / "k8s")
    with serving(lab, folder, api_key="key-of-the-lab") as server:
        yield server


@pytest.fixture(scope="session")
def baseline_server(cli, lab, tmp_path_factory):
    """The CPU recipe with speculation off."""
    scratch = tmp_path_factory.mktemp("baseline")
    folder = rendered(cli, CPU_RECIPE, scratch / "k8s", write_site(scratch, speculation={"method": "none"}))
    with serving(lab, folder) as server:
        yield server


@pytest.fixture(scope="session")
def synthetic_server(cli, lab, tmp_path_factory):
    """A tiny model that accepts drafts at preset rates, and reports them through its counters alone.

    Lint refuses synthetic acceptance in a recipe, so it is given to serve.sh. Yields the server, its recipe and rates.
    """
    scratch = tmp_path_factory.mktemp("synthetic")
    recipe = scratch / "synthetic.yaml"
    recipe.write_text(yaml_text([tiny_recipe(lab, "mimo", {"method": "mtp", "proposal_length": 3})]))
    config = {
        "method": "mtp",
        "num_speculative_tokens": 3,
        "rejection_sample_method": "synthetic",
        "synthetic_acceptance_rates": SYNTHETIC_RATES,
    }
    flags = ["--speculative-config", json.dumps(config), "--per-request-spec-decode-metrics", "none", "--seed", "7"]
    flags += ["--block-size", "32"]  # The context is too short to fill several of a CPU's usual blocks.
    with serving(lab, rendered(cli, recipe, scratch / "k8s"), *flags) as server:
        yield server, recipe, SYNTHETIC_RATES
