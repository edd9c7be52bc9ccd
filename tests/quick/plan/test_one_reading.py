"""Flags, methods and checkpoints are worked out once, in the Plan."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from specrecipe.lint import lint_loaded
from specrecipe.plan.memory import estimate, serving_of
from specrecipe.plan.smoke import smoke_settings
from specrecipe.render.kubernetes import manifests, mirror_list, notes
from specrecipe.tune.contenders import contenders_of
from specrecipe.tune.trial_key import trial_key
from tests.support.checkpoints import DENSE, write_checkpoint
from tests.support.recipes import plan_from, recipe_with
from tests.support.spellings import FLAGS, spellings

RECIPE = """\
recipe: 1
target: {model: Qwen/Qwen3-8B}
speculation: {method: eagle3, drafter: Tengyunw/qwen3_8b_eagle3, proposal_length: 3}
hardware: {gpu: MI300X}
kubernetes: {monitoring: true}
smoke: {requests: 16, max_rounds: 1}
vllm:
  version: 0.35.0
"""


def plan_with(entries, more=""):
    return plan_from(f"{RECIPE}{more}  args: {{{entries}}}")


def outcome(plan):
    findings = [one for one in lint_loaded(plan.loaded) if one.rule != "abbreviated-flag"]
    # A finding about a secret names the key as it is written.
    said = {(one.rule, one.severity, one.remedy, one.rule != "plain-secret" and one.message) for one in findings}
    resolved = plan.argv, plan.served_name, plan.args.values, plan.context, plan.budget, plan.pod, serving_of(plan)
    return resolved, said, manifests(plan), notes(plan), smoke_settings(plan), trial_key(plan, "local")


@settings(max_examples=60)
@given(st.lists(st.sampled_from(list(FLAGS)), min_size=1, max_size=6, unique=True), st.randoms())
def test_any_spelling_of_a_flag_gives_the_same_plan_findings_and_objects(names, chance):
    ways = [spellings(name, FLAGS[name]) for name in names]
    usual, other = (", ".join(map(pick, ways)) for pick in (lambda way: way[0], chance.choice))
    assert outcome(plan_with(other)) == outcome(plan_with(usual))


def test_an_abbreviated_cache_size_gets_the_verdict_of_the_full_name():
    findings = lint_loaded(plan_with("kv-cache-memory: 1G").loaded)
    (too_small,) = (one for one in findings if one.rule == "memory-fit")
    assert (too_small.severity, too_small.line, too_small.column) == ("error", 9, 10)
    assert "abbreviated-flag" in {one.rule for one in findings}


def test_an_abbreviated_shutdown_timeout_sets_the_grace_period():
    (deployment,) = manifests(plan_with("shutdown-time: 600"))["deployment.yaml"]
    pod = deployment["spec"]["template"]["spec"]
    assert pod["terminationGracePeriodSeconds"] == 635
    assert [word for word in pod["containers"][0]["args"] if "shutdown" in word] == ["--shutdown-timeout"]


def test_an_abbreviation_stays_as_written_for_a_vllm_that_may_have_such_a_flag():
    plan = plan_with("shutdown-time: 600", "  image: example.org/patched:1\n")
    assert (plan.argv[-2:], plan.pod.drain_seconds) == (["--shutdown-time", "600"], 600)


def test_dotted_keys_add_up_as_in_vllm():
    plan = plan_with("additional-config: {lost: 1}, additional-config.a.b: 1k, additional-config.a.c+: 'x,y'")
    assert plan.argv[-2:] == ["--additional-config", '{"a":{"b":1000,"c":["x","y"]}}']


@pytest.mark.parametrize(("key", "value"), [("enable_thinking", "no"), ("stops", "[A]"), ("mode", "'no'")])
def test_a_dotted_key_means_what_it_would_in_a_mapping(key, value):
    flag = "default-chat-template-kwargs"
    assert plan_with(f"{flag}.{key}: {value}").argv == plan_with(f"{flag}: {{{key}: {value}}}").argv


def test_a_short_flag_is_not_taken_for_an_abbreviation():
    (finding,) = (one for one in lint_loaded(plan_with("-ep: true").loaded) if one.severity == "error")
    assert finding.remedy == "Write it in full: enable-expert-parallel."


def test_a_change_beside_a_masked_key_shows_in_the_record():
    def recorded(theta):
        plan = plan_with(f"hf-overrides: {{password: Sw0rdfish, rope_theta: {theta}}}")
        return smoke_settings(plan).deployment.arguments["hf-overrides"]

    assert recorded(10) == '{"password": ***, "rope_theta": 10}'
    assert recorded(10) != recorded(20)


def test_a_drafter_that_ngram_ignores_takes_no_memory_and_is_not_mirrored():
    ignored = plan_from(RECIPE.replace("method: eagle3", "method: ngram"))
    assert [part.name for part in estimate(serving_of(ignored)).parts] == ["target weights", "KV cache"]
    assert mirror_list(ignored)[1:] == ["model Qwen/Qwen3-8B main"]


@pytest.mark.parametrize(("version", "served"), [("0.35.0", 2048), ("0.32.0", 8192)])
def test_memory_and_lint_agree_on_whether_a_drafter_cuts_the_context(version, served, tmp_path):
    write_checkpoint(tmp_path / "small", DENSE | {"max_position_embeddings": 2048})
    speculation = {"method": "draft_model", "drafter": str(tmp_path / "small")}
    target = {"model": "Qwen/Qwen3-8B", "max_model_len": 8192}
    plan = plan_from(recipe_with(target=target, speculation=speculation, vllm={"version": version}))
    (said,) = (one.message for one in lint_loaded(plan.loaded) if one.rule == "drafter-context")
    assert (serving_of(plan).context, "will cut" in said) == (served, served == 2048)


@pytest.mark.parametrize(
    ("method", "config", "longest"),
    [("dfly", {"model_type": "hy_v4"}, 15), ("dspark", {"dspark_target_layer_ids": [1], "dspark_block_size": 5}, 5)],
)
def test_tune_searches_to_the_end_of_a_built_in_block(method, config, longest, tmp_path):
    write_checkpoint(tmp_path / "target", DENSE | config)
    speculation = {"method": method, "drafter": None}
    plan = plan_from(recipe_with(target={"model": str(tmp_path / "target")}, speculation=speculation))
    assert contenders_of(plan)[0].lengths == tuple(range(1, longest + 1))
