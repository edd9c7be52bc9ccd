"""The CPU recipe's Deployment on the real control plane, with real vLLM and real weights behind its gate."""

import json
from pathlib import Path

import pytest
from huggingface_hub.constants import HF_HUB_CACHE

from specrecipe.render import kserve
from tests.lab.control_plane import wait_for
from tests.lab.direct_http import open_directly
from tests.lab.endpoints import EndpointHistory
from tests.lab.kserve import apply_as_kserve
from tests.lab.node import Node, node_object
from tests.support.cluster import create_claim, create_secret, fresh_namespace, gate_verdict, image_of, plan_of
from tests.support.real_servers import CPU_RECIPE, STARTUP_SECONDS, rendered, write_site

HUB = "/cache/huggingface/hub"
SITE = {
    "kubernetes": {
        "smoke_job": False,
        "secrets": {"api_key": "api-key"},
        "volumes": {"hub": {"claim": "hub", "path": HUB, "read_only": False}},
        "security": {"profile": "restricted"},
    },
    "vllm": {"env": {"HF_HUB_CACHE": HUB}},
}
SYNTHETIC = {"rejection_sample_method": "synthetic", "synthetic_acceptance_rates": [0.9, 0.8, 0.7]}


@pytest.mark.parametrize("synthetic", [False, True], ids=["healthy", "synthetic acceptance"])
def test_only_the_healthy_pod_enters_the_service(cli, lab, control_plane, tmp_path, synthetic):
    """Lint refuses synthetic acceptance in a recipe, so the node adds it."""
    node = Node(control_plane, tmp_path, node_object("cpu"), image_of(lab.bin / "vllm", lab.python))
    node.claims["hub"] = Path(HF_HUB_CACHE)
    faked = ["--speculative-config", json.dumps(plan_of(CPU_RECIPE).speculative_config | SYNTHETIC)]
    node.extra_arguments = lambda argv: faked if synthetic and argv[0] == "vllm" else []
    folder = rendered(cli, CPU_RECIPE, tmp_path / "k8s", write_site(tmp_path, **SITE))
    with fresh_namespace(control_plane, "restricted") as namespace, node:
        create_secret(control_plane, namespace, "api-key", token="only-the-pods-know")
        create_claim(control_plane, namespace, "hub")
        with EndpointHistory(control_plane, namespace, "smollm2-cpu") as endpoints:
            control_plane.kubectl("-n", namespace, "apply", "-f", folder)
            (pod,) = wait_for(lambda: node.pods, "the pod")
            wait_for(lambda: gate_verdict(pod).is_final, "the gate's verdict", 2 * STARTUP_SECONDS)
            print(pod.containers["gate"].log.read_text())
            wait_for(lambda: pod.containers["vllm"].ready and (synthetic or endpoints.now), "vLLM's own readiness")
            verdict = gate_verdict(pod)
    assert pod.containers["vllm"].restarts == 0
    assert (verdict.state, endpoints.ever) == (("fail", set()) if synthetic else ("pass", {pod.name}))
    assert verdict.cause.startswith("audit: ") == synthetic


def test_under_kserve_the_server_answers_to_both_names(lab, control_plane, tmp_path):
    node = Node(control_plane, tmp_path, node_object("cpu"), image_of(lab.bin / "vllm", lab.python))
    node.claims["hub"] = Path(HF_HUB_CACHE)
    site = write_site(tmp_path, kubernetes={"gate": False, "volumes": SITE["kubernetes"]["volumes"]}, vllm=SITE["vllm"])
    plan = plan_of(CPU_RECIPE, site)
    with fresh_namespace(control_plane) as namespace, node:
        create_claim(control_plane, namespace, "hub")
        with EndpointHistory(control_plane, namespace, plan.name) as endpoints:
            apply_as_kserve(control_plane, namespace, kserve.objects(plan))
            wait_for(lambda: endpoints.now, "the pod in the Service", STARTUP_SECONDS)
        with open_directly(f"{node.pods[0].url(8000)}/v1/models", timeout=30) as response:
            names = [model["id"] for model in json.load(response)["data"]]
    assert names == [plan.served_name, f"publishers/{namespace}/models/{plan.served_name}"]
