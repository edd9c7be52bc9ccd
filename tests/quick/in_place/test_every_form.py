"""One deployment with one planted mistake gives the same rule in every form, on the line of the mistake."""

import re
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from specrecipe import lint_paths
from specrecipe.author.importing import import_recipe
from specrecipe.recipe.reader import read_source
from tests.support.deployment_forms import FORMS, Server, config_file_alone, deployment
from tests.support.over_limit import write_case

SPECULATION = "speculative-config"
SOUND = {"method": "eagle3", "model": "RedHatAI/Qwen3-8B-speculator.eagle3", "num_speculative_tokens": 3}
FOREIGN_DRAFTER = "yuhuili/EAGLE3-LLaMA3.1-Instruct-8B"


class Mistake(NamedTuple):
    rule: str
    text: str  # a pattern for what is at fault, from the start of its flag or key
    flags: dict | None = None
    options: dict | None = None
    env: dict | None = None

    def planted_in(self, server):
        flags = server.flags | (self.flags or {})
        flags[SPECULATION] = flags[SPECULATION] | (self.options or {})
        return server._replace(flags=flags, env=server.env | (self.env or {}))


MISTAKES = [
    Mistake("unknown-flag", "max-num-seqz", flags={"max-num-seqz": "64"}),
    Mistake("invalid-flag-value", "kv-cache-dtype", flags={"kv-cache-dtype": "fp7"}),
    Mistake("invalid-flag-value", "max-model-len", flags={"max-model-len": "plenty"}),
    Mistake("context-too-long", "max-model-len", flags={"max-model-len": "900000"}),
    Mistake("head-split", "tensor-parallel-size|tensorParallelSize", flags={"tensor-parallel-size": "3"}),
    Mistake("plain-secret", "api-key", flags={"api-key": "swordfish-0123456789"}),
    Mistake("unknown-method", "eagle9", options={"method": "eagle9"}),
    Mistake("drafter-vocabulary", FOREIGN_DRAFTER, options={"model": FOREIGN_DRAFTER}),
    Mistake("unknown-option", "lookup_most", options={"lookup_most": 4}),
    Mistake("invalid-variable-value", "VLLM_ENGINE_READY_TIMEOUT_S", env={"VLLM_ENGINE_READY_TIMEOUT_S": "soon"}),
]
OTHER_FLAGS = {"max-num-seqs": "64", "tensor-parallel-size": "2", "trust-remote-code": None, "seed": "3"}
SERVERS = st.builds(
    Server,
    model=st.just("Qwen/Qwen3-8B"),
    flags=st.lists(st.sampled_from(list(OTHER_FLAGS.items())), max_size=4)
    .flatmap(lambda items: st.permutations([*items, (SPECULATION, SOUND)]))
    .map(dict),
    env=st.sampled_from([{}, {"TOKENIZERS_PARALLELISM": "false"}]),
    joined=st.booleans(),
    spread=st.booleans(),
)


def errors_in(path):
    findings = lint_paths(path, gpu="MI300X", vllm_version="0.35.0")
    return [(one.rule, Path(one.file).name, one.line) for one in findings if one.severity == "error"]


def lines_with(pattern, files):
    lines = ((name, number, line) for name, text in files.items() for number, line in enumerate(text.split("\n"), 1))
    return [(name, number) for name, number, line in lines if re.search(pattern, line)]


@pytest.mark.parametrize("mistake", MISTAKES, ids=lambda mistake: f"{mistake.rule}, {mistake.text[:14]}")
@settings(max_examples=3, phases=[Phase.generate])
@given(server=SERVERS)
def test_a_mistake_gives_one_rule_on_its_own_line(mistake, server, tmp_path_factory):
    folder, rules = tmp_path_factory.mktemp("forms"), set()
    for form in (form for form in FORMS if not (mistake.env and form is config_file_alone)):
        files = form(mistake.planted_in(server))
        errors = errors_in(write_case(files, folder))
        (place,) = lines_with(mistake.text, files)
        assert (mistake.rule, *place) in errors, form.__name__
        rules.add(tuple(sorted(rule for rule, *_ in errors)))
    assert len(rules) == 1


@settings(max_examples=3, phases=[Phase.generate])
@given(server=SERVERS)
def test_without_one_every_form_passes_and_imports_as_the_same_server(server, tmp_path_factory):
    folder = tmp_path_factory.mktemp("forms")

    def imported(form):
        plan = import_recipe(read_source(write_case(form(server), folder)), "MI300X").plan
        own = {name: value for name, value in plan.args.values.items() if name in server.flags}
        return plan.target.name, plan.speculative_config, plan.hardware, own, plan.runtime.version

    expected = imported(deployment)
    assert expected[1] == SOUND
    for form in FORMS:
        assert errors_in(write_case(form(server), folder)) == [], form.__name__
        assert imported(form) == expected, form.__name__
