"""vLLM's own verdict on what `tune` launches, and the judge's on what it should refuse."""

from specrecipe.plan import build_plan
from specrecipe.recipe import load_recipe
from specrecipe.tune.contenders import contenders_of
from tests.lab.vllm import Case
from tests.support.real_servers import tiny_recipe


def test_vllm_takes_every_length_that_lint_leaves_and_a_schedule(lab, write_recipe):
    others = [{"method": method, "drafter": str(lab.tiny / method)} for method in ("dflash", "dspark")]
    own = {"method": "eagle3", "drafter": "eagle3", "proposal_length": 3}
    recipe = tiny_recipe(lab, "qwen3", own, hardware={"gpu": "MI300X"}, tune={"candidates": others})
    contenders = contenders_of(build_plan(load_recipe(write_recipe(recipe))))
    assert [each.lengths[-1] for each in contenders] == [8, 7, 7]
    settings = [(each, lengths) for each in contenders for lengths in [*zip(each.lengths), (4, 0)]]
    verdicts = lab.judge({index: each.plan(lengths).argv[2:] for index, (each, lengths) in enumerate(settings)})
    assert [(verdict.error, verdict.method, verdict.proposal_length) for verdict in verdicts.values()] == [
        (None, each.candidate.method, max(lengths)) for each, lengths in settings
    ]


def test_the_judge_tells_its_stages_apart_and_forgets_a_cases_variables(lab):
    target = str(lab.tiny / "qwen3")
    too_long = [target, "--max-model-len", "9000"]
    allowed = Case(too_long, {"VLLM_ALLOW_LONG_MAX_MODEL_LEN": "1"})
    verdicts = lab.judge({"unknown": [target, "--no-such-flag"], "allowed": allowed, "too long": too_long})
    assert [(each.stage, each.max_model_len) for each in verdicts.values()] == [
        ("parser", None),
        (None, 9000),
        ("config", None),
    ]
