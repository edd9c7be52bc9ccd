"""Commands as people published them: imported, compiled, and read by vLLM's own parser beside the originals."""

import json
import os
import re
import shlex
import subprocess

import pytest

from specrecipe import build_plan, load_recipe
from tests.lab.vllm.scripts import ON_CPU, PRIVATE
from tests.support.paths import ROOT
from tests.support.recipes import MINIMAL, plan_from
from tests.support.spellings import FLAGS, spellings

# For each thing that may differ, the note that must announce it.
ANNOUNCEMENTS = {
    "host": r"set at launch: .*--host",
    "port": r"set at launch: .*--port",
    "served_model_name": "Render adds --served-model-name",
    "per_request_spec_decode_metrics": "Render adds --per-request-spec-decode-metrics",
    "speculative_config.method": "names no method|is now called",
    "speculative_config.model": "is the target itself",
}


@pytest.fixture(scope="module")
def commands(shared_data):
    return [json.loads(line) for line in (shared_data / "real-commands.jsonl").read_text().splitlines()]


def as_shell_text(command):
    exports = "".join(f"export {name}={shlex.quote(value)}\n" for name, value in command["env"].items())
    return exports + shlex.join(command["argv"]).replace(" --", " \\\n  --")


def read_by_vllm(lab, argvs, *options):
    output = subprocess.check_output(
        [lab.python, ROOT / "tests/support/vllm_reading.py", *options],
        input=json.dumps([argv[1:] for argv in argvs]),
        env=os.environ | PRIVATE | ON_CPU,
        text=True,
    )
    readings = json.loads(output.splitlines()[-1])
    for reading in readings:
        reading |= {f"speculative_config.{key}": value for key, value in reading.pop("speculative_config").items()}
    return readings


def test_every_command_imports_and_means_the_same_to_vllm(commands, cli, lab, write_recipe):
    plans, notes = [], []
    for command in commands:
        result = cli("import", "--gpu", "MI300X", stdin=as_shell_text(command))
        assert result.exit_code == 0, (command["source"], result.stderr)
        plans.append(build_plan(load_recipe(write_recipe(result.stdout))))
        notes.append(result.stderr)
    assert [plan.env for plan in plans] == [command["env"] for command in commands]

    readings = read_by_vllm(lab, [command["argv"] for command in commands] + [plan.argv for plan in plans])
    unannounced = [
        (command["source"], key, before.get(key), after.get(key))
        for command, before, after, said in zip(commands, readings, readings[len(commands) :], notes, strict=False)
        for key in before.keys() | after.keys()
        if before.get(key) != after.get(key) and not (key in ANNOUNCEMENTS and re.search(ANNOUNCEMENTS[key], said))
    ]
    assert (len(plans), unannounced) == (290, [])


def _can_be_typed(plan, argument):
    return not (argument.abbreviated and argument.setting.is_boolean) or plan.recipe.vllm.args[argument.key] is True


def test_every_spelling_of_a_flag_means_to_vllm_what_the_plans_own_does(lab):
    plans = [
        plan_from(f"{MINIMAL}  args: {{{entries}}}")
        for name, value in FLAGS.items()
        for entries in spellings(name, value)
    ]
    # A switch's `yes` has no spelling on a command line, so an abbreviated switch is compared only where it is `true`.
    plans = [plan for plan in plans if all(_can_be_typed(plan, argument) for argument in plan.args.all)]
    as_written = [plan.argv_with(plan.recipe.vllm.args) for plan in plans]
    readings = read_by_vllm(lab, as_written + [plan.argv for plan in plans], "--known-flags-only")
    assert len({tuple(argv) for argv in as_written}) > 2 * len(FLAGS)
    assert readings[: len(plans)] == readings[len(plans) :]
