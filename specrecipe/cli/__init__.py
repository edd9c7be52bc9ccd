"""The command line. Each command is a module with a `command` function, imported only when it is called for."""

import gc
import importlib
import os
import sys
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from specrecipe import __version__
from specrecipe.base.errors import INTERRUPTED, NoVerdictError, SpecrecipeError

COMMANDS = (
    "init",
    "import",
    "lint",
    "memory",
    "lock",
    "render",
    "smoke",
    "tune",
    "report",
    "distill",
    "rules",
    "schema",
)


class _Commands(TyperGroup):
    def list_commands(self, ctx: Any) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if cmd_name not in COMMANDS:
            self.commands = {name: self.get_command(ctx, name) for name in COMMANDS}  # for "did you mean"
            return None
        module = importlib.import_module(f"{__name__}.{'import_' if cmd_name == 'import' else cmd_name}")
        single = typer.Typer(add_completion=False, rich_markup_mode=None)
        single.command(cmd_name)(module.command)
        return _with_examples_kept(typer.main.get_command(single))

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            typer.echo("Interrupted.", err=True)
            raise typer.Exit(INTERRUPTED) from None
        except Exception as error:
            failure = _as_failure(error)
            if failure is None:
                raise
            typer.echo(f"error: {failure.message}\n{failure.remedy}".rstrip(), err=True)
            raise typer.Exit(failure.exit_code) from None


def _with_examples_kept(command: Any) -> Any:
    """Help is rewrapped, but for paragraphs marked with a backspace: those that hold example commands."""
    paragraphs = (command.help or "").replace("\b\n", "").split("\n\n")
    command.help = "\n\n".join(f"\b\n{text}" if "  " in text else text for text in paragraphs)
    return command


def _as_failure(error: Exception) -> SpecrecipeError | None:
    """None for what Typer handles by itself."""
    if isinstance(error, SpecrecipeError):
        return error
    is_typers = type(error).__module__.partition(".")[0] in ("typer", "click")
    if is_typers or isinstance(error, BrokenPipeError) or os.environ.get("SPECRECIPE_DEBUG"):
        return None
    remedy = "This is a fault in specrecipe. Set SPECRECIPE_DEBUG=1 for the traceback, and please report it."
    return NoVerdictError(f"{type(error).__name__}: {error}", remedy)


def _print_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"specrecipe {__version__}")
        raise typer.Exit


app = typer.Typer(
    cls=_Commands,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["--help", "-h"], "max_content_width": 110},
)


@app.callback()
def _specrecipe(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version and exit.")
    ] = False,
) -> None:
    """Lint, compile, smoke-test and tune vLLM speculative decoding on AMD Instinct GPUs.

    Exit codes: 0 fine, 1 a check failed, 2 wrong usage, 3 no verdict, 130 interrupted.

    \b
    Examples:
      specrecipe init google/gemma-4-31B-it --gpu MI300X > gemma.yaml
      specrecipe render gemma.yaml
      kubectl apply -f k8s/gemma
    """


def main() -> None:
    gc.set_threshold(50_000)  # loading builds many objects that all live on, and the default keeps rescanning them
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    app(prog_name="specrecipe")
