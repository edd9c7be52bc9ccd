"""Choose a method and a layout, write the recipe, and hold it to lint."""

import json
import re
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from specrecipe.author.init.model import model_name, read_target
from specrecipe.author.init.offers import Offer, offers_for
from specrecipe.base.errors import SpecrecipeError, UsageError
from specrecipe.facts import published
from specrecipe.facts.checkpoints import Checkpoint
from specrecipe.facts.checkpoints.locking import is_hub_id
from specrecipe.facts.releases import release_for
from specrecipe.files import bundled
from specrecipe.lint import Finding, lint_loaded
from specrecipe.lint.checking import has_errors
from specrecipe.plan import build_plan
from specrecipe.plan.memory import Layout, estimate, serving_of, smallest_layout
from specrecipe.recipe import LoadedRecipe, RecipeError, load_recipe
from specrecipe.recipe.gpus import CPU, GPUS_PER_NODE
from specrecipe.recipe.loading import load_whole
from specrecipe.recipe.source import Source
from specrecipe.templating import render_template

_STARTING_CONTEXT = 32768
_CPU_CONTEXT = 2048
_CPU_SEQUENCES = 4
_SHOWCASE = "gemma4-mtp"  # any recipe of the catalogue has its service objective


class Request(NamedTuple):
    model: str
    gpu: str
    version: str
    path: Path  # where the recipe is to live
    method: str | None = None


class Starter(NamedTuple):
    text: str
    offer: Offer
    findings: list[Finding]
    lockable: bool


def start_recipe(request: Request) -> Starter:
    """The first offer that lint has no error for: an older release may lack the fastest method."""
    request = request._replace(model=model_name(request.model, request.path.parent))
    target = read_target(request.model, request.path.parent)
    offers = offers_for(request.model, target, release_for(request.version))
    wanted = [offer for offer in offers if request.method in (None, offer.method)]
    if not wanted:
        known = ", ".join(offer.method for offer in offers)
        raise UsageError(f"init has no {request.method} recipe for {request.model}.", f"Choose from: {known}.")
    starters = [_starter(_Draft(request, target, offers, offer)) for offer in wanted]
    if sound := [starter for starter in starters if not has_errors(starter.findings)]:
        return sound[0]
    reasons = "".join(f"\n  {one.message} {one.remedy}" for one in starters[0].findings if one.severity == "error")
    raise SpecrecipeError(f"No recipe for {request.model} would work with vLLM {request.version}:{reasons}")


class _Draft(NamedTuple):
    request: Request
    target: Checkpoint | None
    offers: list[Offer]
    offer: Offer
    layout: Layout | None = None  # None until one is known to fit
    request_cache: int = 0


def _starter(draft: _Draft) -> Starter:
    plan = build_plan(_load(draft))
    if serving := serving_of(replace(plan, target=replace(plan.target, known=draft.target))):
        draft = draft._replace(layout=smallest_layout(serving), request_cache=estimate(serving).cache)
    lockable = is_hub_id(draft.request.model)
    return Starter(_text(draft), draft.offer, lint_loaded(_load(draft)), lockable)


def _load(draft: _Draft) -> LoadedRecipe:
    try:
        return load_whole(Source(draft.request.path, _text(draft)))
    except RecipeError as error:
        problem = error.problems[0]
        raise UsageError(problem.message, problem.remedy) from None


def _text(draft: _Draft) -> str:
    request, offer = draft.request, draft.offer
    measured = offer.sweep or draft.offers[0].sweep
    catalogue = load_recipe(bundled("recipes") / f"{measured.recipe if measured else _SHOWCASE}.yaml")
    on_cpu = request.gpu == CPU
    vllm = catalogue.recipe.vllm
    args, env = (vllm.args, vllm.env) if measured else ({}, {})
    return render_template(
        "init.yaml.j2",
        **draft._asdict(),
        measured=measured,
        on_cpu=on_cpu,
        surges=draft.layout is None or draft.layout.gpus < GPUS_PER_NODE,
        name=_name(request),
        context=_context(draft, catalogue.recipe.target.stated_context if measured else None),
        options=catalogue.recipe.speculation.options if offer.sweep and not on_cpu else {},
        args=_cpu_args(draft) if on_cpu else args,
        env={} if on_cpu else env,
        objective=catalogue.tree["smoke"]["expect"]["min_tokens_per_second"],
        published=published,
        value=_yaml_value,
    )


def _cpu_args(draft: _Draft) -> dict[str, object]:
    """Left alone, vLLM compiles for minutes and takes most of the machine's memory for its cache."""
    mebibytes = _CPU_SEQUENCES * draft.request_cache // 2**20 + 1
    cache = {"kv-cache-memory-bytes": f"{mebibytes}M"} if draft.request_cache else {}
    return {"enforce-eager": True, "max-num-seqs": _CPU_SEQUENCES, **cache}


def _context(draft: _Draft, measured: int | None) -> int | None:
    """A model's own limit, often 262144 or more, would size the layout for requests that few people send."""
    longest = draft.target.context_length if draft.target else None
    wanted = _CPU_CONTEXT if draft.request.gpu == CPU else measured or _STARTING_CONTEXT
    return min(wanted, longest) if longest else measured


def _name(request: Request) -> str | None:
    """None where the file's stem will do."""
    if re.fullmatch(r"[a-z]([a-z0-9._ -]{0,40}[a-z0-9])?", request.path.stem.lower()):
        return None
    words = re.findall(r"[a-z0-9]+", Path(request.model).name.lower())
    return re.sub(r"^[^a-z]+", "", "-".join(words))[:40].strip("-") or "model"


def _yaml_value(value: Any) -> str:
    """A recipe keeps a scalar's source text, so a simple word needs no quotes."""
    if (
        isinstance(value, str)
        and re.fullmatch(r"[\w./][\w./+-]*", value)
        and value.lower() not in ("null", "true", "false")
    ):
        return value
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_yaml_value(item)}" for key, item in value.items()) + "}"
    return json.dumps(value, ensure_ascii=False)
