import typer

from specrecipe.base.errors import NoVerdictError, SpecrecipeError
from specrecipe.cli.options import PathsArgument, SiteOption
from specrecipe.cli.well_formed import well_formed_recipes
from specrecipe.lint.formats import counted
from specrecipe.plan import Plan, build_plan
from specrecipe.plan.memory import COMFORTABLE_SHARE, MemoryNeed, estimate, gibibytes, serving_of, smallest_layout


def command(paths: PathsArgument, site: SiteOption = None) -> None:
    """Show what each GPU must hold, and the smallest layout that fits.

    The figures are lower bounds, because activations, GPU graphs and padding need more. The exit code is 1 if a
    recipe cannot fit, and 3 if the weights of a target could not be counted.

    Examples:
      specrecipe memory recipes/gemma4-mtp.yaml
      specrecipe memory recipes/ --site mi355x.yaml
    """
    plans = list(map(build_plan, well_formed_recipes(paths, site)))
    needs = [estimate(serving) if serving else None for serving in map(serving_of, plans)]
    typer.echo("\n\n".join(map(_report, plans, needs)))
    if too_large := sum(1 for need in needs if need and (need.cannot_fit or need.overflows_cache_budget)):
        raise SpecrecipeError(f"{counted(too_large, 'recipe')} cannot start, because there is not enough memory.")
    if unknown := sum(1 for need in needs if not (need and need.weights_counted)):
        remedy = "Run `specrecipe lock`, or set target.shapes_from for a folder that cannot be read from here."
        raise NoVerdictError(f"The weights of {counted(unknown, 'target')} could not be counted.", remedy)


def _report(plan: Plan, need: MemoryNeed | None) -> str:
    if need is None:
        return f"{plan.name}: not checked, as nothing is known of {plan.target.name}."
    gpus = need.serving.layout.gpus
    where = "the CPU" if need.usable is None else f"{f'each of {gpus}' if gpus > 1 else 'one'} {plan.hardware.gpu}"
    rows = [
        (part.name, "not counted" if part.size is None else gibibytes(part.size), part.basis) for part in need.parts
    ]
    if budget := need.serving.cache_budget:
        rows.append(("rest of the cache", gibibytes(max(0, budget - need.cache)), "from kv-cache-memory-bytes"))
    elif need.blocks_outgrow_a_request:
        basis = f"a block for each of {need.serving.blocks_at_start:,} requests (max-num-seqs)"
        rows.append(("rest of the cache", gibibytes(need.state_blocks - need.cache), basis))
    share = f"{need.needed / need.usable:.0%} of the {gibibytes(need.usable)} that vLLM may use" if need.usable else ""
    rows.append(("at least", gibibytes(need.needed), share))
    table = [f"  {name:<24}{size:>12}  {basis}".rstrip() for name, size, basis in rows]
    return "\n".join([f"{plan.name}, on {where}:", *table, *_conclusions(need)])


def _conclusions(need: MemoryNeed) -> list[str]:
    lines = [_verdict(need)]
    if need.serving.unmodelled:
        lines.append(f"The figures take no account of {', '.join(need.serving.unmodelled)}.")
    if need.usable and need.weights_counted:
        layout = smallest_layout(need.serving)
        lines.append(f"The smallest layout that fits is {layout}." if layout else "No layout of up to 8 nodes fits.")
    return [line for line in lines if line]


def _verdict(need: MemoryNeed) -> str:
    if need.overflows_cache_budget and need.blocks_outgrow_a_request:
        return "kv-cache-memory-bytes is too small to give each of max-num-seqs requests one cache block."
    if need.overflows_cache_budget:
        return "One request does not fit in kv-cache-memory-bytes."
    if need.cannot_fit:
        return "It does not fit."
    if not need.fits:
        return f"It may not fit: that is over {COMFORTABLE_SHARE:.0%}, and activations, graphs and padding need more."
    if need.weights_counted and (requests := need.most_requests):
        return f"vLLM will count room for at most {counted(requests, 'full-length request')} at once."
    return ""
