"""The series that the alerts select and the path that the probes ask, on a real vLLM server."""

import re

from specrecipe.render.kubernetes.alerts import alert_rules
from specrecipe.render.kubernetes.pod_alerts import pod_alert_rules
from tests.lab.direct_http import open_directly
from tests.support.cluster import CPU, plan_of
from tests.support.metric_history import real_samples


def test_every_series_that_a_rule_selects_exists(cpu_server):
    every_branch = {"schedule": [[1, 1, 0], [2, 8, 5], [9, 64, 0]], "options": {"enable_adaptive_verification": True}}
    rules = alert_rules(plan_of()) + alert_rules(plan_of(speculation=every_branch)) + pod_alert_rules(plan_of())
    selectors = set(re.findall(r"(vllm:\w+)\{([^}]*)\}", " ".join(rule["expr"] for rule in rules)))
    samples = real_samples(cpu_server)

    assert len({name for name, _ in selectors}) == 11
    for name, matchers in selectors:
        wanted = {key: value for key, value in re.findall(r'(\w+)!?="([^"]*)"', matchers) if key != "recipe"}
        assert any(sample.name == name and wanted.items() <= sample.labels.items() for sample in samples), name
    # Prometheus would rename a label of vLLM's that clashed with one of these.
    assert not {"recipe", "recipe_namespace", "pod", "namespace"} & {key for sample in samples for key in sample.labels}


def test_the_path_that_the_probes_ask_answers_without_the_api_key(cpu_server):
    with open_directly(cpu_server.url + plan_of(CPU).pod.health_path, timeout=60) as response:
        assert (response.status, response.url.endswith("/health_generate")) == (200, True)
