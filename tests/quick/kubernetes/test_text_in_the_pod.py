import pytest
import yaml
from hypothesis import example, given, settings
from hypothesis import strategies as st

from specrecipe.render.kubernetes.deployment import deployment
from specrecipe.yaml_text import yaml_text
from tests.lab.pod_process import expand, resolve
from tests.support.cluster import plan_of
from tests.support.recipes import awkward_text, recipe_with

# References to variables that the pod does define, so that a missed escape would show.
text_with_references = st.lists(awkward_text | st.sampled_from(["$(X)", "$(HF_HOME)", "$$(X)"]), max_size=3).map(
    "".join
)


@pytest.mark.parametrize(
    ("written", "seen"),
    [("$(A)", "1"), ('{"a":"$(A)"}', '{"a":"1"}'), ("$A ${A} $(B) $(", "$A ${A} $(B) $("), ("a$$b $$(A)", "a$b $(A)")],
)
def test_the_stand_in_expands_as_a_kubelet_does(written, seen):
    assert expand(written, {"A": "1"}) == seen


@settings(max_examples=40)
@given(argument=text_with_references, variable=text_with_references)
@example(argument="on", variable="0.30")
@example(argument="$(X)\n'\"", variable="$(X)\n$$\n")
def test_any_text_reaches_vllm_unchanged(argument, variable, tmp_path_factory):
    path = tmp_path_factory.getbasetemp() / "in-the-pod.yaml"
    vllm = {"args": {"response-role": argument}, "env": {"X": "expanded", "V": variable}}
    path.write_text(yaml_text([recipe_with(vllm=vllm)]))
    plan = plan_of(path)

    as_kubernetes_reads_it = yaml.safe_load(yaml_text([deployment(plan)]))
    argv, env = resolve(as_kubernetes_reads_it["spec"]["template"]["spec"]["containers"][0])

    assert argv[: len(plan.argv)] == plan.argv
    assert plan.argv[-1] in (argument, f"--response-role={argument}")
    assert env["V"] == variable
