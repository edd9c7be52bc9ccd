import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from specrecipe.author.importing import import_recipe
from specrecipe.base.secrets import redact
from specrecipe.cli.options import GpuOption, VersionOption, complain, gpu_and_version
from specrecipe.lint import lint_loaded
from specrecipe.lint.formats import tally
from specrecipe.recipe.reader import STANDARD_INPUT, read_source, standard_input
from specrecipe.recipe.source import Source


def command(
    file: Annotated[
        Path | None,
        typer.Argument(
            metavar="[FILE]",
            help="The file to import. Without it, or with -, standard input is read.",
            exists=True,
            dir_okay=False,
            allow_dash=True,
        ),
    ] = None,
    gpu: GpuOption = None,
    vllm_version: VersionOption = None,
) -> None:
    """Turn what you run today into a recipe.

    It reads a shell or Slurm script, a Compose file, a vLLM --config file, Kubernetes manifests, KServe objects or
    the Helm values of production-stack, and prints the recipe. Nothing is executed. Every difference between the
    input and the recipe is reported on standard error.

    Examples:
      specrecipe import start.sh --gpu MI300X > chat.yaml
      kubectl get deployment,service chat -o yaml | specrecipe import --gpu MI355X > chat.yaml
    """
    gpu, version = gpu_and_version(gpu, vllm_version)
    imported = import_recipe(_standard_input() if file in (None, STANDARD_INPUT) else read_source(file), gpu, version)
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
    return standard_input()
