import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from specrecipe.base.errors import FAILED
from specrecipe.cli.options import (
    AllOption,
    GpuOption,
    SiteOption,
    VersionOption,
    gpu_and_version,
    hidden_models,
    require_recipes,
    wants_colour,
)
from specrecipe.lint.engine import InPlace, LintRun
from specrecipe.lint.formats import FOR_MACHINES, as_text, counted, tally
from specrecipe.lint.sight import Sight


def command(
    paths: Annotated[
        list[Path],
        typer.Argument(
            metavar="PATH...", help="Recipes, manifests, scripts or folders to check. Use - for standard input."
        ),
    ],
    site: SiteOption = None,
    format_: Annotated[
        Literal["text", "github", "sarif", "json"],
        typer.Option(
            "--format",
            help="How to print the findings. text shows the line, the message and the remedy, in colour on a "
            "terminal unless NO_COLOR is set. github gives annotations for a GitHub Actions log. sarif gives "
            "SARIF 2.1.0 for code scanning. json gives an object whose findings list has rule, severity, "
            "message, remedy, file, line, column, end_line, end_column and excerpt for each finding; lines and "
            "columns count from 1, and end_column is just past the end. Secrets are masked in every format.",
        ),
    ] = "text",
    strict: Annotated[bool, typer.Option("--strict", help="Exit with 1 on warnings as well as on errors.")] = False,
    online: Annotated[
        bool,
        typer.Option(
            "--online",
            help="Read each checkpoint that is not in specrecipe.lock from the Hugging Face Hub, once, and write "
            "nothing. Lint then fails if the repository or revision does not exist, or if its facts break a "
            "rule. A gated repository without HF_TOKEN gives a warning. The exit code is 3 if the hub cannot be "
            "reached.",
        ),
    ] = False,
    locked: Annotated[
        bool,
        typer.Option(
            "--locked",
            help="Fail if a checkpoint from the hub is not in specrecipe.lock, even one whose facts ship with "
            "specrecipe. This needs no network.",
        ),
    ] = False,
    all_: AllOption = False,
    gpu: GpuOption = None,
    vllm_version: VersionOption = None,
) -> None:
    """Check recipes, or the manifests and scripts that you already run.

    It checks them against what is known of the checkpoints and of the vLLM release. It works offline unless you pass
    --online, and nothing in a file is executed. The exit code is 1 if there is an error.

    Examples:
      specrecipe lint recipes/
      specrecipe lint deploy.yaml start.sh --gpu MI300X
      helm template chart/ | specrecipe lint -
      specrecipe lint recipes/ --online
      specrecipe lint recipes/ --site prod.yaml --strict --format github
    """
    in_place = InPlace(*gpu_and_version(gpu, vllm_version), in_folders=all_)
    run = LintRun(paths, site, Sight(online=online, locked=locked), in_place).finish()
    require_recipes(run, bases_count=True)
    findings = sorted(run.findings)
    sys.stdout.write(
        as_text(findings, wants_colour(sys.stdout)) if format_ == "text" else FOR_MACHINES[format_](findings)
    )
    sys.stdout.flush()
    typer.echo(f"Checked {_checked(run)}: {tally(findings)}.{_passed_over(run)}", err=True)
    if run.sight.unchecked_pairings:
        typer.echo(_blind_spot(run.sight), err=True)
    if run.sight.hidden_models:
        typer.echo(f"Not checked: {hidden_models(run)}.", err=True)
    failing = ("error", "warning") if strict else ("error",)
    if any(finding.severity in failing for finding in findings):
        raise typer.Exit(FAILED)


def _checked(run: LintRun) -> str:
    parts = [counted(run.recipes, "recipe")] if run.recipes or not run.deployment_files else []
    parts += [counted(run.bases, "base")] if run.bases else []
    if run.deployment_files:
        parts.append(f"{counted(run.servers, 'server')} in {counted(run.deployment_files, 'deployment file')}")
    return " and ".join(parts)


def _passed_over(run: LintRun) -> str:
    files = run.files
    if not files.passed_over:
        return ""
    if files.with_deployments or not any(path.is_dir() for path in files.paths):
        return f" Passed over {counted(files.passed_over, 'file')} with no server of your own."
    hint = " Pass --all to check those that start vLLM." if files.deployments_passed_over else ""
    return f" Passed over {counted(files.passed_over, 'other YAML file')}.{hint}"


def _blind_spot(sight: Sight) -> str:
    pairings = counted(sight.unchecked_pairings, "pairing")
    advice = "" if sight.online else " For those on the hub, pass --online or run `specrecipe lock`."
    return f"Not checked: {pairings} of a target and its drafter, since a checkpoint is unknown.{advice}"
