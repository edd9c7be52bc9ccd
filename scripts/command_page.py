"""The reference of commands, from their help."""

import re
import textwrap
from typing import Any

import typer

from scripts.markdown_table import table
from specrecipe.cli import COMMANDS, app

INTRODUCTION = "# Commands\n\n`specrecipe COMMAND --help` prints the same text."
_TYPE_OF_AN_ARGUMENT = re.compile(r"(?<=[A-Z.\]]) <.*>$")


def commands() -> dict[str, Any]:
    group: Any = typer.main.get_command(app)
    return {name: group.get_command(None, name) for name in COMMANDS}


def page() -> str:
    summaries = ([f"[`{name}`](#{name})", each.help.partition("\n")[0]] for name, each in commands().items())
    sections = (_section(name, command) for name, command in commands().items())
    return "\n\n".join([INTRODUCTION, table(["Command", "What it does"], summaries), *sections]) + "\n"


def _section(name: str, command: Any) -> str:
    text, _, examples = command.help.replace("\b\n", "").partition("Examples:\n")
    records = filter(None, (each.get_help_record(typer.Context(command)) for each in command.params))
    rows = [[f"`{_TYPE_OF_AN_ARGUMENT.sub('', usage)}`", meaning] for usage, meaning in records]
    parts = [f"## {name}", text.strip(), rows and table(["Argument", "Meaning"], rows)]
    return "\n\n".join(filter(None, [*parts, examples and f"```sh\n{textwrap.dedent(examples).strip()}\n```"]))
