"""The reference of commands, from their help."""

import textwrap
from typing import Any

import typer

from scripts.markdown_table import table
from specrecipe.cli import COMMANDS, app

INTRODUCTION = "# Commands\n\n`specrecipe COMMAND --help` prints the same text."


def commands() -> dict[str, Any]:
    group: Any = typer.main.get_command(app)
    return {name: group.get_command(None, name) for name in COMMANDS}


def page() -> str:
    summaries = ([f"[`{name}`](#{name})", each.help.partition("\n")[0]] for name, each in commands().items())
    sections = (_section(name, command) for name, command in commands().items())
    return "\n\n".join([INTRODUCTION, table(["Command", "What it does"], summaries), *sections]) + "\n"


def _section(name: str, command: Any) -> str:
    text, _, examples = command.help.replace("\b\n", "").partition("Examples:\n")
    rows = [[f"`{_usage(each)}`", _help(each)] for each in command.params if not getattr(each, "hidden", False)]
    parts = [f"## {name}", text.strip(), rows and table(["Argument", "Meaning"], rows)]
    return "\n\n".join(filter(None, [*parts, examples and f"```sh\n{textwrap.dedent(examples).strip()}\n```"]))


def _usage(parameter: Any) -> str:
    if parameter.param_type_name == "argument":
        return str(parameter.metavar or parameter.name.upper())
    choices = getattr(parameter.type, "choices", None)
    value = "" if parameter.is_flag else "|".join(choices) if choices else parameter.metavar or "VALUE"
    return f"{' / '.join(parameter.opts + parameter.secondary_opts)} {value}".strip()


def _help(parameter: Any) -> str:
    is_stated = parameter.default in (None, False) or "efault" in parameter.help
    return str(parameter.help) + ("" if is_stated else f" Default: `{parameter.default}`.")
