from typing import Annotated

import typer

from specrecipe.cli.options import PathsArgument, SiteOption
from specrecipe.cli.well_formed import well_formed_recipes
from specrecipe.facts.checkpoints import Checkpoint
from specrecipe.facts.checkpoints.lock import shown
from specrecipe.facts.checkpoints.locking import Pin, update_locks

_SHORT_COMMIT = 12


def command(
    paths: PathsArgument,
    site: SiteOption = None,
    update: Annotated[bool, typer.Option("--update", help="Move existing pins to the hub's latest commits.")] = False,
) -> None:
    """Pin checkpoints to commits, and record their facts for lint.

    It reads each config and the safetensors headers from the hub, never the weights, and writes the nearest
    specrecipe.lock above each recipe, or a new one in the folder named. Gated repositories need HF_TOKEN.

    Examples:
      specrecipe lock recipes/
      specrecipe lock gemma.yaml --update
    """
    updates = update_locks(well_formed_recipes(paths, site), paths, _fetch, refresh=update)
    for lock in updates:
        typer.echo(shown(lock.path))
        width = max(len(pin.key) for pin in lock.pins)
        for pin in lock.pins:
            typer.echo(f"  {pin.key:{width}}  {(pin.checkpoint.revision or '')[:_SHORT_COMMIT]}  {_change(pin)}")
    if not updates:
        typer.echo("There is nothing to lock: no checkpoint comes from the hub.", err=True)
    elif any(pin.previous != pin.checkpoint.revision for lock in updates for pin in lock.pins):
        typer.echo("Next: commit the lock, and render again, since the commands now name these commits.", err=True)


def _fetch(model: str, revision: str | None) -> Checkpoint:
    from specrecipe.facts.checkpoints.hub import fetch

    typer.echo(f"Reading {model}", err=True)
    return fetch(model, revision)


def _change(pin: Pin) -> str:
    if pin.previous is None:
        change = "added"
    else:
        change = "kept" if pin.previous == pin.checkpoint.revision else f"moved from {pin.previous[:_SHORT_COMMIT]}"
    return change if pin.checkpoint.weight_bytes else f"{change}; no safetensors, so its tensors are not checked"
