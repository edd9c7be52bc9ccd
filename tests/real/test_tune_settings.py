"""vLLM's own verdict on what `tune` launches, and the judge's on what it should refuse."""

import pytest

from specrecipe.plan import build_plan
from specrecipe.recipe import load_recipe
from specrecipe.tune.contenders import contenders_of
from specrecipe.tune.line_up import line_up
from tests.lab.vllm import Case
from tests.support.mutations import sound_recipe
from tests.support.real_servers import tiny_recipe
from tests.support.tiny_models import write_model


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


def on_a_gpu(lab, write_recipe, args, loads):
    own = {"method": "eagle3", "drafter": "eagle3", "proposal_length": 3}
    recipe = tiny_recipe(lab, "qwen3", own, hardware={"gpu": "MI300X"}, smoke={"concurrency": loads})
    recipe |= {"vllm": {"version": "0.35.0", "args": args}, "tune": {"proposal_lengths": [1, 2, 7]}}
    return build_plan(load_recipe(write_recipe(recipe)))


def graphs_of(lab, plan, lengths, batches):
    case = Case(plan.argv[2:], load=True, steps=[(batch, length) for length in lengths for batch in batches])
    verdict = lab.judge({"case": case})["case"]
    assert (verdict.error, verdict.unbuilt) == (None, None)
    return verdict.graphs


@pytest.mark.parametrize(
    ("args", "loads", "all_full"),
    [
        ({}, [1, 16], True),
        ({"max-num-seqs": 16}, [1, 16], True),
        ({}, [1, 20, 128], True),
        ({"max-num-seqs": 100, "compilation-config.cudagraph_mode": "FULL_DECODE_ONLY"}, [8, 100], True),
        ({"max-cudagraph-capture-size": 64}, [1, 16], True),
        ({"cudagraph-capture-sizes": [8, 48, 96]}, [1, 16], False),
    ],
    ids=str,
)
def test_a_switching_server_gets_the_graphs_of_the_fixed_launches(lab, write_recipe, args, loads, all_full):
    """Where the limit is not lifted, because the recipe lists its sizes, a length without a graph gets none either."""
    contender = line_up(on_a_gpu(lab, write_recipe, args, loads), None).contenders[0]
    fixed = [graph for k in contender.lengths for graph in graphs_of(lab, contender.plan((k,)), [k], loads)]
    switched = graphs_of(lab, contender.switching_plan(), contender.lengths, loads)
    assert all(mode == "FULL" for mode, _ in fixed) == all_full
    assert switched == fixed if all_full else [mode for mode, _ in switched] == [mode for mode, _ in fixed]


@pytest.mark.parametrize("load", [128, 200], ids=["within its limit", "past it"])
def test_gpt_oss_keeps_its_own_larger_limit(lab, write_recipe, tmp_path, load):
    for name in ("sinks", "eagle3"):
        write_model(tmp_path / "models", name)
    recipe = sound_recipe("sinks", "eagle3", "eagle3")
    recipe |= {"smoke": {"concurrency": [load]}, "tune": {"proposal_lengths": [1, 7]}}
    field = line_up(build_plan(load_recipe(write_recipe(recipe))), None)
    contender = field.contenders[0]
    expected = [["FULL", 8 * load]]
    assert graphs_of(lab, contender.plan((7,)), [7], [load]) == expected
    assert graphs_of(lab, contender.switching_plan(), [7], [load]) == expected
    assert bool(field.flags) == (load == 200)


def test_the_limit_that_tune_lifts_does_leave_a_long_length_without_a_graph(lab, write_recipe):
    plain = contenders_of(on_a_gpu(lab, write_recipe, {}, [128]))[0]
    assert [graphs_of(lab, plain.plan((k,)), [k], [128])[0][0] for k in (2, 7)] == ["FULL", "NONE"]


def test_vllm_takes_the_adaptive_candidate(lab, write_recipe):
    _, adaptive = contenders_of(on_a_gpu(lab, write_recipe, {}, [16]))
    assert '"enable_adaptive_verification":true' in " ".join(adaptive.plan((7,)).argv)
    assert graphs_of(lab, adaptive.plan((7,)), [7], [16]) == [["FULL", 128]]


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
