from typing import Annotated

import typer

from specrecipe.base.errors import SpecrecipeError
from specrecipe.cli.options import AllOption, PathsArgument, SiteOption, hidden_models
from specrecipe.cli.well_formed import well_formed_in
from specrecipe.facts.checkpoints import Checkpoint
from specrecipe.facts.checkpoints.lock import shown
from specrecipe.facts.checkpoints.locking import Pin, update_locks
from specrecipe.lint.engine import InPlace, LintRun

_SHORT_COMMIT = 12
_NEXT = "Next: commit the lock, and render again, since the commands now name these commits."
_NEXT_WITHOUT_RECIPES = "Next: commit the lock. Lint reads its facts, but it pins no revision in these files."


def command(
    paths: PathsArgument,
    site: SiteOption = None,
    update: Annotated[
        bool,
        typer.Option(
            "--update", help="Move the checkpoints that are already pinned to their latest commits on the hub."
        ),
    ] = False,
    check: Annotated[
        bool,
        typer.Option(
            "--check",
            help="Write nothing, and exit with 1 if a lock file would change. With --update, a newer commit on the "
            "hub counts as a change. It reads the hub just as lock does.",
        ),
    ] = False,
    all_: AllOption = False,
) -> None:
    """Pin checkpoints to commits, and record their facts for lint.

    It reads each checkpoint's config and safetensors headers from the Hugging Face Hub, but never the weights. It
    writes to the nearest specrecipe.lock above each recipe, or to a new one in the folder that you name. Gated
    repositories need HF_TOKEN. For a manifest or a script, the lock gives lint the facts but pins no revision.

    Examples:
      specrecipe lock recipes/
      specrecipe lock gemma.yaml --update
      specrecipe lock recipes/ --check
    """
    run = LintRun(paths, site, in_place=InPlace(in_folders=all_))
    updates = update_locks(well_formed_in(run), paths, _fetch, refresh=update, write=not check)
    for lock in updates:
        typer.echo(shown(lock.path))
        width = max(len(pin.key) for pin in lock.pins)
        for pin in lock.pins:
            typer.echo(f"  {pin.key:{width}}  {(pin.checkpoint.revision or '')[:_SHORT_COMMIT]}  {_change(pin, check)}")
    if run.sight.hidden_models:
        typer.echo(f"Not locked: {hidden_models(run)}. `specrecipe lint` shows where.", err=True)
    elif not updates:
        typer.echo("There is nothing to lock: no checkpoint comes from the hub.", err=True)
    if check and any(pin.changed for lock in updates for pin in lock.pins):
        again = "specrecipe lock --update" if update else "specrecipe lock"
        raise SpecrecipeError("The lock is out of date.", f"Run `{again}` on the same paths, and commit the lock.")
    if any(pin.previous != pin.checkpoint.revision for lock in updates for pin in lock.pins):
        typer.echo(_NEXT if run.recipes else _NEXT_WITHOUT_RECIPES, err=True)


def _fetch(model: str, revision: str | None) -> Checkpoint:
    from specrecipe.facts.checkpoints.hub import fetch

    typer.echo(f"Reading {model}", err=True)
    return fetch(model, revision)


def _change(pin: Pin, check: bool) -> str:
    if pin.previous is None:
        change = "added"
    elif pin.previous != pin.checkpoint.revision:
        change = f"moved from {pin.previous[:_SHORT_COMMIT]}"
    else:
        change = "kept, with new facts" if pin.changed else "kept"
    if check and pin.changed:
        change = f"would be {change}"
    return change if pin.checkpoint.weight_bytes else f"{change}; no safetensors, so its tensors are not checked"
