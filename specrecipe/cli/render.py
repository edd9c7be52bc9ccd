import shlex
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from specrecipe.base.errors import SpecrecipeError, UsageError
from specrecipe.cli.options import PathsArgument, SiteOption, checked_recipes
from specrecipe.lint.formats import counted
from specrecipe.plan import Plan, build_plan
from specrecipe.render import shell
from specrecipe.render.folder import Changes, changes_for
from specrecipe.render.forms import FORMS, MANIFESTS
from specrecipe.render.kubernetes import notes, smoke_job_name, workload_file
from specrecipe.render.kubernetes.probe_container import CODE_FILE

Form = StrEnum("Form", list(FORMS))  # type: ignore[misc]
_CODE_IS_GONE = (
    "A gated pod cannot start without the gate's code. If such pods run and your tool prunes, keep smoke_job: true "
    "until they have all been replaced."
)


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
    printed = [build_plan(loaded) for loaded in checked_recipes(paths, site)]
    stored = [plan.beside_its_recipe() for plan in printed]
    if form:
        _print_notes(stored if form == MANIFESTS else [])
        sys.stdout.write(FORMS[form](printed) + "\n")
        return
    changes = [changes_for(plan, out) for plan in stored]
    if check:
        _check(changes)
        return
    _print_notes(stored)
    for plan in stored:
        if plan.kubernetes.autoscale:
            typer.echo(f"note: {plan.name}: {_handing_over(plan, out)}", err=True)
    for plan, change in zip(stored, changes, strict=True):
        change.apply()
        if any(path.name == CODE_FILE for path in change.removals):
            typer.echo(f"note: {plan.name}: {_CODE_IS_GONE}", err=True)
        typer.echo(f"{out / plan.name}: {_summary(change)}", err=True)
    if len(stored) == 1:
        sys.stdout.write(f"\n{shell.command(printed[0])}\n\n{_next_steps(stored[0], out)}\n")
    else:
        typer.echo(f"Next, for the one that you want: kubectl apply -f {shlex.quote(str(out))}/NAME")


def _print_notes(plans: list[Plan]) -> None:
    for plan in plans:
        for note in notes(plan):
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
    kubectl = _kubectl(plan)
    steps = [f"kubectl apply -f {shlex.quote(str(out / plan.name))}"]
    if plan.hardware.nodes == 1:
        steps.append(f"{kubectl} rollout status deployment/{plan.name}")
    if plan.kubernetes.smoke_job:
        steps.append(f"{kubectl} logs -f job/{smoke_job_name(plan)}")
    return "\n  ".join([f"Next, deploy it{' and follow its smoke test' * plan.kubernetes.smoke_job}:", *steps])


def _handing_over(plan: Plan, out: Path) -> str:
    """No manifest can prevent this: kubectl removes a field that the last apply had, and the default is 1."""
    kubectl, file = _kubectl(plan), shlex.quote(str(out / plan.name / workload_file(plan)))
    return (
        "If this runs with a fixed number of replicas today, applying it would cut them to one. Before that first "
        f"apply, run:\n  {kubectl} apply view-last-applied -f {file} | grep -v '^  replicas:' | "
        f"{kubectl} apply set-last-applied -f -"
    )


def _kubectl(plan: Plan) -> str:
    return f"kubectl -n {namespace}" if (namespace := plan.kubernetes.namespace) else "kubectl"
