"""The command line. Each command is a module with a `command` function, imported only when it is needed."""

import atexit
import errno
import gc
import importlib
import os
import sys
from contextlib import suppress
from typing import Annotated, Any, TypeGuard

import typer
from typer.core import TyperGroup

from specrecipe import __version__
from specrecipe.base.errors import INTERRUPTED, NO_VERDICT, NoVerdictError, SpecrecipeError

COMMANDS = (
    "init",
    "import",
    "lint",
    "memory",
    "lock",
    "render",
    "diff",
    "smoke",
    "tune",
    "observe",
    "report",
    "distill",
    "rules",
    "schema",
)
_OUTPUT_FAULTS = (errno.EPIPE, errno.EBADF, errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO, errno.EROFS)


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
            try:
                return super().invoke(ctx)
            finally:
                sys.stdout.flush()
        except KeyboardInterrupt:
            typer.echo("Interrupted.", err=True)
            raise typer.Exit(INTERRUPTED) from None
        except Exception as error:
            if _cannot_write(error):
                raise typer.Exit(_give_up_output(error)) from None
            failure = _as_failure(error)
            if failure is None:
                raise
            typer.echo(f"error: {failure.message}\n{failure.remedy}".rstrip(), err=True)
            raise typer.Exit(failure.exit_code) from None


def _with_examples_kept(command: Any) -> Any:
    """Keep example commands from being rewrapped. Click leaves a paragraph alone if it starts with a backspace."""
    paragraphs = (command.help or "").replace("\b\n", "").split("\n\n")
    command.help = "\n\n".join(f"\b\n{text}" if "  " in text else text for text in paragraphs)
    return command


def _as_failure(error: Exception) -> SpecrecipeError | None:
    """Return the error to show the user, or None if the exception should propagate."""
    if isinstance(error, SpecrecipeError):
        return error
    is_typers = type(error).__module__.partition(".")[0] in ("typer", "click")
    if is_typers or os.environ.get("SPECRECIPE_DEBUG"):
        return None
    remedy = "This is a fault in specrecipe. Set SPECRECIPE_DEBUG=1 for the traceback, and please report it."
    return NoVerdictError(f"{type(error).__name__}: {error}", remedy)


def _cannot_write(error: Exception) -> TypeGuard[OSError]:
    return isinstance(error, OSError) and error.errno in _OUTPUT_FAULTS


def _give_up_output(error: OSError) -> int:
    """Report that output failed, and return the exit code. A closed pipe, as after `head`, is not reported."""
    if error.errno != errno.EPIPE:
        with suppress(OSError):
            where = error.filename or "the output"
            typer.echo(f"error: Cannot write {where}: {error.strerror}.\nMake room, or send it elsewhere.", err=True)
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:  # Python would try again as it exits, and print a traceback
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    return NO_VERDICT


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

    The exit code is 0 for success, 1 if a check failed, 2 for wrong usage, 3 if no verdict could be reached, and 130
    if the command was interrupted.

    \b
    Examples:
      specrecipe init google/gemma-4-31B-it --gpu MI300X > gemma.yaml
      specrecipe render gemma.yaml
      kubectl apply -f k8s/gemma
    """


def main() -> None:
    gc.set_threshold(50_000)  # loading builds many objects that all live on, and the default keeps rescanning them
    atexit.register(gc.freeze)  # and would scan them again as the process ends
    # Python gives None for a closed stream. Printing a result to one must fail, but an error message may be lost.
    sys.stdin = sys.stdin or os.fdopen(os.open(os.devnull, os.O_RDONLY))
    sys.stdout = sys.stdout or os.fdopen(os.open(os.devnull, os.O_RDONLY), "w")
    sys.stderr = sys.stderr or os.fdopen(os.open(os.devnull, os.O_WRONLY), "w")
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app(prog_name="specrecipe")
    except OSError as error:  # in printing help, or another error
        if not _cannot_write(error):
            raise
        sys.exit(_give_up_output(error))
