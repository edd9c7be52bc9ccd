"""What `smoke` says when the only result that it has is the baseline's."""

from contextlib import nullcontext
from types import SimpleNamespace

import pytest

from specrecipe.base.result import Interrupted, read_result
from specrecipe.verify.trial import measure_running
from tests.support.scripted_vllm import serve
from tests.support.smoke_recipes import scripted_recipe

LOAD = {"requests": 2, "skip": ["known-answers", "long-prompt"]}
OFF = {"method": "none", "drafter": None, "proposal_length": None}


@pytest.mark.parametrize(("speculation", "is_the_baseline"), [({}, True), (OFF, False)])
def test_an_interrupted_baseline_does_not_say_that_the_recipe_has_speculation_off(
    speculation, is_the_baseline, cli, write_recipe, tmp_path, monkeypatch
):
    def measure(plan, baseline, on_event):
        with serve(proposal_length=0) as server:
            result = measure_running(server.url, plan, baseline, on_event, None)
        raise Interrupted(result.model_copy(update={"verdict": "interrupted"}))

    monkeypatch.setattr("specrecipe.cli.smoke.open_launcher", lambda *_: nullcontext(SimpleNamespace(measure=measure)))
    recipe, out = write_recipe(scripted_recipe(LOAD, speculation)), tmp_path / "result.json"
    ran = cli("smoke", recipe, "--launch", "local", "--out", out)
    message = next(check.message for check in read_result(out).checks if check.name == "speculation")
    assert ran.exit_code == 130
    assert message in ran.stdout
    assert message.startswith("This is the baseline") == is_the_baseline
    assert ("Speculation is off" in ran.stdout) != is_the_baseline
