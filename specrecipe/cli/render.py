import json
import shlex
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Literal

import typer

from specrecipe.base.errors import SpecrecipeError, UsageError
from specrecipe.cli.options import PathsArgument, SiteOption, checked_recipes
from specrecipe.lint.formats import counted
from specrecipe.plan import Plan, build_plan
from specrecipe.render import shell
from specrecipe.render.folder import Changes, changes_for, manifests_text
from specrecipe.render.kubernetes import mirror_list, notes, smoke_job_name
from specrecipe.render.probe_bundle import probe_bundle

Form = Literal["command", "docker", "manifests", "argv", "mirror"]

_FORMS: dict[Form, Callable[[list[Plan]], str]] = {
    "command": lambda plans: "\n\n".join(map(shell.command, plans)),
    "docker": lambda plans: "\n\n".join(map(shell.docker_command, plans)),
    "manifests": lambda plans: "---\n".join(map(manifests_text, plans)).removesuffix("\n"),
    "argv": lambda plans: "\n".join(json.dumps({"argv": plan.argv, "env": plan.env}) for plan in plans),
    "mirror": lambda plans: "\n".join(sorted({line for plan in plans for line in mirror_list(plan)})),
}


def command(
    paths: PathsArgument,
    site: SiteOption = None,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where each recipe's folder goes.", file_okay=False)] = Path(
        "k8s"
    ),
    check: Annotated[bool, typer.Option("--check", help="Write nothing, and fail if the output is stale.")] = False,
    form: Annotated[Form | None, typer.Option("--as", help="Print one form and write nothing.")] = None,
) -> None:
    """Compile recipes into manifests, serve.sh and a smoke test.

    Examples:
      specrecipe render recipes/gemma4-mtp.yaml
      specrecipe render recipes/ --site prod.yaml --out deploy/prod --check
      specrecipe render recipes/gemma4-mtp.yaml --as docker
    """
    if form and check:
        raise UsageError("--as prints and --check compares files, so they do not go together.", "Drop one of them.")
    recipes = checked_recipes(paths, site)
    # What is stored must not depend on the current folder; what is printed must work from it.
    stored = [build_plan(loaded, loaded.folder) for loaded in recipes]
    printed = [build_plan(loaded) for loaded in recipes]
    if form:
        _print_notes(stored if form == "manifests" else [])
        sys.stdout.write(_FORMS[form](stored if form == "manifests" else printed) + "\n")
        return
    changes = [changes_for(plan, out) for plan in stored]
    if check:
        _check(changes)
        return
    _print_notes(stored)
    for plan, change in zip(stored, changes, strict=True):
        change.apply()
        typer.echo(f"{out / plan.name}: {_summary(change)}", err=True)
    if len(stored) == 1:
        sys.stdout.write(f"\n{shell.command(printed[0])}\n\n{_next_steps(stored[0], out)}\n")
    else:
        typer.echo(f"Next, for the one that you want: kubectl apply -f {shlex.quote(str(out))}/NAME")


def _print_notes(plans: list[Plan]) -> None:
    for plan in plans:
        for note in (*notes(plan), *probe_bundle(plan).notes):
            typer.echo(f"note: {plan.name}: {note}", err=True)


def _check(changes: list[Changes]) -> None:
    if stale := [path for change in changes for path in change.paths]:
        listing = "".join(f"\n  {path}" for path in stale)
        raise SpecrecipeError(f"The rendered output is stale:{listing}", "Run the same command without --check.")
    typer.echo(f"The output of {counted(len(changes), 'recipe')} is up to date.", err=True)


def _summary(change: Changes) -> str:
    done = {"wrote": list(change.writes), "removed": change.removals}
    parts = [f"{verb} {', '.join(path.name for path in paths)}" for verb, paths in done.items() if paths]
    return "; ".join(parts) or "up to date"


def _next_steps(plan: Plan, out: Path) -> str:
    namespace = plan.recipe.kubernetes.namespace
    kubectl = f"kubectl -n {namespace}" if namespace else "kubectl"
    steps = [f"kubectl apply -f {shlex.quote(str(out / plan.name))}"]
    if plan.recipe.hardware.nodes == 1:
        steps.append(f"{kubectl} rollout status deployment/{plan.name}")
    steps.append(f"{kubectl} logs -f job/{smoke_job_name(plan)}")
    return "\n  ".join(["Next, deploy it and follow its smoke test:", *steps])
