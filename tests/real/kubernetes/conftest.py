from contextlib import ExitStack

import pytest

from tests.lab.node import Node, node_object
from tests.support.cluster import MI300X, fresh_namespace, image_of
from tests.support.scripted_vllm import Script, install_fake_vllm


@pytest.fixture
def cleanup():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def new_namespace(control_plane, cleanup):
    return lambda level="baseline": cleanup.enter_context(fresh_namespace(control_plane, level))


@pytest.fixture
def namespace(new_namespace):
    return new_namespace()


@pytest.fixture
def add_bare_node(control_plane, cleanup):
    """A node that the scheduler can bind to, and that runs nothing."""

    def add(description):
        control_plane.request("POST", "/api/v1/nodes", description)
        cleanup.callback(control_plane.request, "DELETE", f"/api/v1/nodes/{description['metadata']['name']}")

    return add


@pytest.fixture
def start_node(control_plane, cleanup, tmp_path):
    """A stand-in MI300X node whose `vllm` follows a script."""

    def start(name="node", gpus=8, when=None, **script):
        vllm = install_fake_vllm(tmp_path / f"{name}-image", Script(**script), when) / "vllm"
        return cleanup.enter_context(Node(control_plane, tmp_path, node_object(name, MI300X, gpus), image_of(vllm)))

    return start


@pytest.fixture
def small_recipe(write_recipe):
    recipe = {
        "recipe": 1,
        "target": {"model": "Qwen/Qwen3-8B", "max_model_len": 4096},
        "speculation": {"method": "ngram", "proposal_length": 3},
        "hardware": {"gpu": "MI300X"},
        "vllm": {"version": "0.35.0"},
        "smoke": {"requests": 8, "max_tokens": 64, "concurrency": [2], "expect": {"min_accepted_length": 1.8}},
    }
    return lambda **changes: write_recipe(recipe | changes, "small")
