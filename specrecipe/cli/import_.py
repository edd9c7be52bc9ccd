import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from specrecipe.author.importing import import_recipe
from specrecipe.base.errors import UsageError
from specrecipe.base.secrets import redact
from specrecipe.base.sizes import MAX_FILE_BYTES
from specrecipe.cli.options import complain, parsed_option
from specrecipe.lint import lint_loaded
from specrecipe.lint.formats import tally
from specrecipe.recipe.reader import read_source, source_of
from specrecipe.recipe.sections.hardware import gpu_name
from specrecipe.recipe.sections.vllm import release_name
from specrecipe.recipe.source import Source


def command(
    file: Annotated[
        Path | None,
        typer.Argument(metavar="[FILE]", help="Default: standard input.", exists=True, dir_okay=False, allow_dash=True),
    ] = None,
    gpu: Annotated[str | None, typer.Option(metavar="NAME", help="The GPU, if the input does not say.")] = None,
    vllm_version: Annotated[
        str | None, typer.Option(metavar="VERSION", help="The vLLM release, if no image names it. Default: the latest.")
    ] = None,
) -> None:
    """Turn what you run today into a recipe.

    Reads a `vllm serve` or `docker run` command, a vLLM --config file or a Deployment, and prints the recipe.
    Nothing is executed, and every difference is announced on standard error.

    Examples:
      specrecipe import start.sh --gpu MI300X > chat.yaml
      kubectl get deployment,service chat -o yaml | specrecipe import --gpu MI355X > chat.yaml
    """
    gpu = gpu and parsed_option("--gpu", gpu, gpu_name)
    version = vllm_version and parsed_option("--vllm-version", vllm_version, release_name)
    imported = import_recipe(_standard_input() if file in (None, Path("-")) else read_source(file), gpu, version)
    sys.stdout.write(imported.text)
    sys.stdout.flush()
    for note in imported.notes:
        typer.echo(f"note: {redact(note, by_name=False)}", err=True)
    if findings := [finding for finding in lint_loaded(imported.plan.loaded) if finding.severity != "note"]:
        complain(replace(finding, excerpt="") for finding in findings)  # the line may hold a secret that was left out
        typer.echo(f"Lint has {tally(findings)} for this recipe. Save it, then run `specrecipe lint` on it.", err=True)


def _standard_input() -> Source:
    if sys.stdin.isatty():
        typer.echo("Paste the command, then press Ctrl-D on an empty line.", err=True)
    source = source_of(sys.stdin.buffer.read(MAX_FILE_BYTES + 1), Path("standard input"))
    if not source.text.strip():
        raise UsageError("There is nothing on standard input.", "Pipe a command in, or name a file.")
    return source
