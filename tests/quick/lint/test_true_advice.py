"""Advice that must hold for a method without a drafter, and for a recipe that is rendered for KServe."""

import pytest

from tests.support.mutations import sound_recipe

without_a_drafter = pytest.mark.parametrize("method", ["ngram", "ngram_gpu", "suffix"])


@without_a_drafter
@pytest.mark.parametrize(
    ("option", "rule"), [({"enforce_eager": True}, "ignored-option"), ({"tensor_parallel_size": 1}, "unknown-option")]
)
def test_an_option_for_a_drafter_is_said_to_have_none(method, option, rule, findings):
    found = findings(sound_recipe("dense", method, None), speculation={"options": option})
    (said,) = (f"{one.message} {one.remedy}" for one in found if one.rule == rule)
    assert f"{method} has no draft model" in said
    assert "drafter" not in said
    assert "draft_tensor_parallel_size" not in said


@pytest.mark.parametrize(("method", "is_noted"), [("ngram", False), ("suffix", False), ("eagle3", True)])
def test_a_subfolder_is_an_unchecked_drafter_only_if_the_method_loads_one(method, is_noted, findings):
    found = findings(sound_recipe("dense", method, None), speculation={"options": {"subfolder": "drafter"}})
    assert any("the drafter in this subfolder" in one.message for one in found) is is_noted


@without_a_drafter
@pytest.mark.parametrize("model", ["./models/eagle3-speculators", "acme/chat-speculator.eagle3"])
def test_moving_a_drafter_out_of_the_target_needs_its_method_too(method, model, findings):
    found = findings(sound_recipe("dense", method, None), target={"model": model})
    (remedy,) = (one.remedy for one in found if one.rule == "drafter-as-target")
    assert remedy.endswith(f"Also set method: eagle3, since {method} loads no drafter.")


@pytest.mark.parametrize(
    ("site", "rule"), [({}, "no-fallback"), ({"autoscale": "external"}, "scale-down-removes-good-pods")]
)
def test_advice_to_surge_says_that_kserve_ignores_it(site, rule, findings):
    (remedy,) = (one.remedy for one in findings(kubernetes={"gate": True} | site) if one.rule == rule)
    assert "With `render --as kserve`, kubernetes.rollout has no effect" in remedy
