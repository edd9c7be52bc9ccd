import shlex
import sys
from collections.abc import Iterable, Iterator
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from specrecipe.base.errors import SpecrecipeError, UsageError
from specrecipe.cli.options import PathsArgument, SiteOption, checked_recipes
from specrecipe.lint.formats import counted, some_of
from specrecipe.plan import Plan, build_plan
from specrecipe.recipe import LoadedRecipe
from specrecipe.render import shell
from specrecipe.render.fleet import Leftover, has_kustomization, kustomization_changes, leftovers_in, refuse_doubtful
from specrecipe.render.folder import Changes, changes_for
from specrecipe.render.forms import FORMS, notes_on
from specrecipe.render.kubernetes import notes, smoke_job_name, workload_file
from specrecipe.render.kubernetes.probe_container import CODE_FILE
from specrecipe.render.orphans import kubectl_in

Form = StrEnum("Form", list(FORMS))  # type: ignore[misc]
_PRUNE = "To remove the output of recipes that are gone, pass --prune."
_STILL_SERVED = "Unless Argo CD or Flux prunes them, delete the objects from that cluster:"
_CODE_IS_GONE = (
    "A gated pod cannot start without the gate's code. If such pods run and your tool prunes, keep smoke_job: true "
    "until they have all been replaced."
)


def command(
    paths: PathsArgument,
    site: SiteOption = None,
    out: Annotated[
        Path,
        typer.Option(
            metavar="DIR",
            help="The output folder. Each recipe gets a folder inside it, named after the recipe.",
            file_okay=False,
        ),
    ] = Path("k8s"),
    check: Annotated[
        bool, typer.Option("--check", help="Write nothing, and exit with 1 if the output folder is out of date.")
    ] = False,
    prune: Annotated[
        bool,
        typer.Option(
            "--prune",
            help="Remove the output of every recipe that is not under the given paths, which must be folders that "
            "hold all of your recipes. Only files that render wrote are removed. With --check, such output "
            "counts as out of date.",
        ),
    ] = False,
    form: Annotated[
        Form | None,
        typer.Option(
            "--as",
            help="Print one form and write no file. command is the `vllm serve` command with its variables; it has "
            "no --host, so vLLM listens on every interface. docker is a `docker run` command with ROCm's "
            "devices, published on 127.0.0.1:8000, that passes on HF_TOKEN and VLLM_API_KEY; across nodes it "
            "uses the host's network, and you add --headless on all nodes but the first. manifests is the "
            "Kubernetes objects, for `kubectl apply -f -`. kserve is the same with an LLMInferenceService "
            "instead of the Deployment, for a server on one node. argv is one line of JSON for each recipe, "
            "with the keys argv and env. mirror lists the images and model revisions that a cluster without "
            "internet access needs. dashboard is one Grafana dashboard for all recipes, as JSON.",
        ),
    ] = None,
) -> None:
    """Compile recipes into manifests, serve.sh and a smoke test.

    It lints the recipes first, and writes nothing if there is an error. With --prune, the output folder also gets one
    Kustomization that lists all recipes, for Argo CD or Flux.

    Examples:
      specrecipe render recipes/gemma4-mtp.yaml
      specrecipe render recipes/ --site prod.yaml --out deploy/prod --prune
      specrecipe render recipes/ --site prod.yaml --out deploy/prod --prune --check
      specrecipe render recipes/gemma4-mtp.yaml --as docker
    """
    _check_usage(paths, form, check, prune)
    printed = [build_plan(loaded) for loaded in _recipes(paths, site, prune)]
    stored = [plan.beside_its_recipe() for plan in printed]
    if form:
        _print_notes((plan.name, note) for plan in stored for note in notes_on(form, plan))
        sys.stdout.write(FORMS[form](printed) + "\n")
        return
    changes = {plan.name: changes_for(plan, out) for plan in stored}
    is_listed = prune or has_kustomization(out)
    are_folders = all(path.is_dir() for path in paths)
    leftovers = leftovers_in(out, changes) if is_listed or are_folders else []
    gone, kept = (leftovers, []) if prune else ([], [each.folder.name for each in leftovers])
    refuse_doubtful(gone, paths)
    listing = kustomization_changes(out, [*changes, *kept]) if is_listed else Changes({}, [])
    if kept and are_folders:
        typer.echo(f"note: {out} also holds the output of {some_of(kept)}. {_PRUNE}", err=True)
    if check:
        _check([*changes.values(), listing], gone, len(stored))
        return
    _print_notes(_notes_on_writing(stored, changes, out))
    _write(changes, listing, gone, out)
    if is_listed:
        typer.echo(f"Next, commit {out}, or deploy it all: kubectl apply -k {shlex.quote(str(out))}")
    elif len(stored) == 1:
        sys.stdout.write(f"\n{shell.command(printed[0])}\n\n{_next_steps(stored[0], out)}\n")
    else:
        typer.echo(f"Next, for the one that you want: kubectl apply -f {shlex.quote(str(out))}/NAME")


def _check_usage(paths: list[Path], form: Form | None, check: bool, prune: bool) -> None:
    if form and check:
        raise UsageError("--as prints and --check compares files, so they do not go together.", "Drop one of them.")
    if form and prune:
        raise UsageError("--as prints and --prune removes files, so they do not go together.", "Drop one of them.")
    for path in paths if prune else ():
        if path.exists() and not path.is_dir():
            message = f"--prune takes only folders, and {path} is a file. It would remove every other recipe's output."
            raise UsageError(message, "Name the folders that hold all of your recipes.")


def _recipes(paths: list[Path], site: list[Path] | None, prune: bool) -> list[LoadedRecipe]:
    try:
        return checked_recipes(paths, site)
    except UsageError as error:
        raise UsageError(f"{error.message} Nothing was removed." if prune else error.message, error.remedy) from None


def _notes_on_writing(plans: list[Plan], changes: dict[str, Changes], out: Path) -> Iterator[tuple[str, str]]:
    autoscaled = [plan for plan in plans if plan.kubernetes.autoscale]
    for plan in plans:
        yield from ((plan.name, note) for note in notes(plan))
        if plan.kubernetes.autoscale:
            yield plan.name, _handing_over(plan, out / (plan.name if len(autoscaled) == 1 else "NAME"))
        if any(path.name == CODE_FILE for path in changes[plan.name].removals):
            yield plan.name, _CODE_IS_GONE


def _print_notes(named_notes: Iterable[tuple[str, str]]) -> None:
    """Print each note once, with the names of all the recipes that it applies to."""
    names_by_note: dict[str, list[str]] = {}
    for name, note in named_notes:
        names_by_note.setdefault(note, []).append(name)
    for note, names in names_by_note.items():
        typer.echo(f"note: {some_of(names)}: {note}", err=True)


def _check(changes: list[Changes], gone: list[Leftover], count: int) -> None:
    stale = [str(path) for change in changes for path in change.paths]
    if stale := stale + [f"{each.folder} (its recipe is gone)" for each in gone]:
        listing = "".join(f"\n  {line}" for line in stale)
        raise SpecrecipeError(f"The rendered output is stale:{listing}", "Run the same command without --check.")
    typer.echo(f"The output of {counted(count, 'recipe')} is up to date.", err=True)


def _write(changes: dict[str, Changes], listing: Changes, gone: list[Leftover], out: Path) -> None:
    for name, change in changes.items():
        change.apply()
        typer.echo(f"{out / name}: {_summary(change)}", err=True)
        for step in change.delete_commands:
            typer.echo(f"{out / name}: some objects are no longer rendered. {_STILL_SERVED}\n  {step}", err=True)
    listing.apply()
    if listing.writes:
        typer.echo(f"{out}: {_summary(listing)}", err=True)
    for leftover in gone:
        leftover.remove()
        left = f", except for your {some_of([path.name for path in leftover.others])}" if leftover.others else ""
        typer.echo(f"{leftover.folder}: removed{left}. {_STILL_SERVED}\n  {leftover.delete_command}", err=True)


def _summary(change: Changes) -> str:
    done = {"wrote": list(change.writes), "removed": change.removals}
    parts = [f"{verb} {', '.join(path.name for path in paths)}" for verb, paths in done.items() if paths]
    return "; ".join(parts) or "up to date"


def _next_steps(plan: Plan, out: Path) -> str:
    kubectl = kubectl_in(plan.kubernetes.namespace)
    steps = [f"kubectl apply -f {shlex.quote(str(out / plan.name))}"]
    if plan.hardware.nodes == 1:
        steps.append(f"{kubectl} rollout status deployment/{plan.name}")
    if plan.kubernetes.smoke_job:
        steps.append(f"{kubectl} logs -f job/{smoke_job_name(plan)}")
    return "\n  ".join([f"Next, deploy it{' and follow its smoke test' * plan.kubernetes.smoke_job}:", *steps])


def _handing_over(plan: Plan, folder: Path) -> str:
    """Explain how to keep the replicas when autoscaling is turned on.

    No manifest can do that: kubectl removes a field that the last apply had, and `replicas` then defaults to 1.
    """
    kubectl, file = kubectl_in(plan.kubernetes.namespace), shlex.quote(str(folder / workload_file(plan)))
    return (
        "If this runs with a fixed number of replicas today, applying it would cut them to one. Before that first "
        f"apply, run:\n  {kubectl} apply view-last-applied -f {file} | grep -v '^  replicas:' | "
        f"{kubectl} apply set-last-applied -f -"
    )
