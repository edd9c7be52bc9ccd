import subprocess
import sys

import pytest
import typer

import specrecipe
from specrecipe.cli import COMMANDS, app
from specrecipe.cli.options import wants_colour
from tests.support.paths import ROOT


@pytest.mark.parametrize("command", COMMANDS)
def test_every_help_has_an_example_on_a_line_of_its_own(command, cli):
    result = cli(command, "--help")
    assert result.exit_code == 0
    assert any(line.startswith(f"    specrecipe {command}") for line in result.stdout.splitlines())


@pytest.mark.parametrize("command", COMMANDS)
def test_every_argument_and_option_has_help(command):
    parameters = typer.main.get_command(app).get_command(None, command).params
    assert [each.name for each in parameters if not (each.help or "").endswith(".")] == []


def test_version(cli):
    assert cli("--version").stdout == f"specrecipe {specrecipe.__version__}\n"


def test_a_misspelt_command_is_wrong_usage_with_a_suggestion(cli):
    result = cli("rendr")
    assert result.exit_code == 2
    assert "Did you mean 'render'?" in result.stderr


@pytest.mark.parametrize(("words", "completed"), [("specrecipe ren", "render"), ("specrecipe lint --str", "--strict")])
def test_the_shell_can_complete_commands_and_flags(words, completed, cli, monkeypatch):
    monkeypatch.setenv("_SPECRECIPE_COMPLETE", "complete_bash")
    monkeypatch.setenv("COMP_WORDS", words)
    monkeypatch.setenv("COMP_CWORD", str(words.count(" ")))
    assert cli().stdout.split() == [completed]


@pytest.mark.parametrize(
    ("fault", "code", "says"), [(KeyError("x"), 3, "fault in specrecipe"), (KeyboardInterrupt(), 130, "Interrupted")]
)
def test_neither_a_fault_of_ours_nor_ctrl_c_gives_a_traceback(fault, code, says, cli, monkeypatch):
    def fail():
        raise fault

    monkeypatch.delenv("SPECRECIPE_DEBUG")
    monkeypatch.setattr("specrecipe.cli.schema.json_schema", fail)
    result = cli("schema")
    assert result.exit_code == code
    assert says in result.stderr


@pytest.mark.parametrize(
    ("terminal", "no_color", "coloured"), [(True, "", True), (True, "1", False), (False, "", False)]
)
def test_colour_is_for_terminals_that_want_it(terminal, no_color, coloured, monkeypatch):
    monkeypatch.setenv("NO_COLOR", no_color)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    assert wants_colour(sys.stderr) == coloured


def test_lint_and_render_import_no_heavy_library(tmp_path):
    script = (
        "import sys; from specrecipe.cli import app\n"
        "for command in (['lint'], ['render', '--out', sys.argv[2]]):\n"
        "    assert not app([*command, sys.argv[1]], standalone_mode=False)\n"
        "print('loaded', *sys.modules)"
    )
    output = subprocess.check_output(
        [sys.executable, "-c", script, ROOT / "recipes/gemma4-mtp.yaml", tmp_path], text=True
    )
    loaded = set(output.splitlines()[-1].split())
    assert "jinja2" in loaded
    assert loaded.isdisjoint(
        {"aiohttp", "huggingface_hub", "kubernetes", "numpy", "torch", "transformers", "tree_sitter", "vllm"}
    )


def test_the_public_api_is_importable_by_its_names():
    assert [getattr(specrecipe, name).__name__ for name in specrecipe.__all__] == specrecipe.__all__
