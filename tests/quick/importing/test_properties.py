from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from specrecipe.author.importing import import_recipe
from specrecipe.recipe.source import Source
from specrecipe.render import shell
from specrecipe.render.kubernetes import manifests
from specrecipe.yaml_text import yaml_text
from tests.support.recipes import awkward_text, plan_from, recipe_with


def some_of(**keys):
    return st.fixed_dictionaries({}, optional={key.replace("__", "-"): value for key, value in keys.items()})


SMALL = st.integers(1, 8)
RECIPES = st.builds(
    recipe_with,
    target=some_of(revision=st.just("0123abc"), max_model_len=st.sampled_from([4096, "32k", "auto"])),
    speculation=st.sampled_from(
        [
            {},
            {"method": "none"},
            {"method": "mtp", "drafter": None},
            {"method": "dflash", "revision": "main", "options": {"attention_backend": "TRITON_ATTN"}},
            {"method": "ngram", "drafter": None, "schedule": [[1, 8, 3], [9, 64, 0]]},
        ]
    ),
    hardware=some_of(gpu=st.sampled_from(["MI355X", "cpu"]), tensor_parallel=SMALL, data_parallel=SMALL),
    vllm=some_of(
        version=st.just("0.31.0"),
        image=st.just("registry.example.com/serving:7"),
        env=some_of(A=awkward_text, B=st.booleans()),
        args=some_of(
            response__role=awkward_text,
            enable__prefix__caching=st.booleans(),
            cudagraph__capture__sizes=st.lists(SMALL, min_size=1, max_size=3),
            hf__overrides=st.dictionaries(
                awkward_text, awkward_text | SMALL | st.floats(-9, 9) | st.booleans(), max_size=2
            ),
        ),
    ),
)
FORMS = {
    "command": shell.command,
    "docker": shell.docker_command,
    "deployment": lambda plan: yaml_text(manifests(plan)["deployment.yaml"]),
}


@settings(max_examples=60)
@given(recipe=RECIPES, form=st.sampled_from(list(FORMS)))
def test_import_after_render_gives_the_same_plan(recipe, form):
    plan = plan_from(recipe)
    rendered = Source(Path("rendered"), FORMS[form](plan))
    imported = import_recipe(rendered, plan.hardware.gpu, plan.runtime.version)
    again = plan_from(imported.text)
    assert (imported.plan.argv, imported.plan.env) == (again.argv, again.env)
    assert (again.argv, again.env, again.gpus_per_node) == (plan.argv, plan.env, plan.gpus_per_node)
    assert form == "command" or again.image == plan.image


WORDS = """vllm serve a/b docker run sh -c env export
A=1 A=( ) $A ${A:-x} $( ` ' " \\ # ; > < = - -- . --model -tp -sc -O
--config --spec-tokens --spec-model -sc.model -sc.method -sc.options.a -cc.a+ {} [] null 1e999 '{"model":[]}'
model: apiVersion: kind:"""
PIECES = st.sampled_from([*WORDS.split(), "\n"])
STARTS = st.sampled_from(["", "vllm serve a/b ", "docker run ", "model: a/b\n"])
NOISE = st.binary() | st.builds(
    lambda start, rest: (start + " ".join(rest)).encode(), STARTS, st.lists(PIECES, max_size=8)
)


@settings(max_examples=200)
@given(data=NOISE)
def test_no_bytes_cause_a_traceback(data, cli):
    result = cli("import", "--gpu", "MI300X", stdin=data)
    assert result.exit_code in (0, 1, 2)
    assert bool(result.stdout) == (result.exit_code == 0)
