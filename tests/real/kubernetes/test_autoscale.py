"""Handing a live Deployment's replicas to an autoscaler, by the steps of docs/how-to/deploy.md, and KEDA's query."""

import json
import subprocess

import pytest

from specrecipe.render.kubernetes.scaled_object import load_query
from tests.lab.cluster_programs import install_promtool
from tests.support.cluster import follow_the_step, plan_of

OWN_FIELD = {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "small"}, "spec": {"replicas": 3}}


@pytest.mark.parametrize("server_side", [False, True], ids=["client-side", "server-side"])
@pytest.mark.parametrize(("handed_over", "replicas"), [(True, 3), (False, 1)], ids=["with the step", "without"])
def test_the_step_that_render_names_keeps_the_replicas(
    cli, control_plane, namespace, small_recipe, tmp_path, server_side, handed_over, replicas
):
    def kubectl(*words, **options):
        return control_plane.kubectl("-n", namespace, *words, **options).stdout

    apply = ["apply", *["--server-side"] * server_side, "-f", tmp_path / "small"]
    cli("render", small_recipe(kubernetes={"replicas": 3, "smoke_job": False}), "--out", tmp_path)
    kubectl(*apply)
    said = cli("render", small_recipe(kubernetes={"autoscale": "external", "smoke_job": False}), "--out", tmp_path)
    if handed_over and server_side:
        handover = ["--server-side", "--field-manager=handover", "--validate=false"]
        kubectl("apply", *handover, "-f", "-", stdin=json.dumps(OWN_FIELD))
    elif handed_over:
        follow_the_step(control_plane, namespace, said.stderr)
    kubectl(*apply)
    assert kubectl("get", "deployment/small", "-o", "jsonpath={.spec.replicas}") == str(replicas)


@pytest.mark.parametrize(("knows_readiness", "load"), [(True, 25), (False, 37)])
def test_the_query_gives_one_sum_of_this_recipes_ready_pods(tmp_path, knows_readiness, load):
    engines = [("a", 0, "gemma4-mtp", 8, 0), ("a", 1, "gemma4-mtp", 2, 1), ("b", 0, "gemma4-mtp", 10, 4)]
    engines += [("gated", 0, "gemma4-mtp", 12, 0), ("other", 0, "another", 99, 99)]
    values = {
        f'vllm:num_requests_{state}{{namespace="ml",pod="{pod}",engine="{engine}",recipe="{recipe}"}}': count
        for pod, engine, recipe, *counts in engines
        for state, count in zip(("running", "waiting"), counts, strict=True)
    }
    for pod in ("a", "b", "gated") if knows_readiness else ():
        for condition, holds in (("true", pod != "gated"), ("false", pod == "gated")):
            values[f'kube_pod_status_ready{{namespace="ml",pod="{pod}",condition="{condition}"}}'] = int(holds)
    case = {"expr": load_query(plan_of()), "eval_time": "0m", "exp_samples": [{"labels": "{}", "value": load}]}
    series = [{"series": name, "values": str(value)} for name, value in values.items()]
    (tmp_path / "suite.json").write_text(json.dumps({"tests": [{"input_series": series, "promql_expr_test": [case]}]}))
    subprocess.run([install_promtool(), "test", "rules", tmp_path / "suite.json"], check=True)
