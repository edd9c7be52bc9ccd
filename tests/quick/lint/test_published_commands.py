"""Lint on the commands that people have published for AMD GPUs: they ran, so an error needs a reason."""

import json
import shlex

from specrecipe.lint import lint_loaded
from specrecipe.recipe import load_recipe


def errors_of(command, cli, write_recipe):
    variables = [f"{name}={shlex.quote(value)}" for name, value in command["env"].items()]
    gpu = (command["hardware"] or "MI300X").partition("/")[0]
    imported = cli("import", "--gpu", gpu, stdin=" ".join([*variables, shlex.join(command["argv"])]))
    findings = lint_loaded(load_recipe(write_recipe(imported.stdout)))
    return [finding.rule for finding in findings if finding.severity == "error"]


def test_the_only_errors_are_in_commands_that_fake_their_acceptance(shared_data, cli, write_recipe):
    commands = map(json.loads, (shared_data / "real-commands.jsonl").read_text().splitlines())
    commands = [command for command in commands if command["amd"]]
    expected = [["faked-acceptance"] * ('"synthetic"' in " ".join(command["argv"])) for command in commands]
    assert (len(commands), sum(map(len, expected))) == (104, 6)
    assert [errors_of(command, cli, write_recipe) for command in commands] == expected
