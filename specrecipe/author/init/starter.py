"""Choose a method and a layout, write the recipe, and lint it."""

import json
import re
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from specrecipe.author.init.model import model_name, read_target
from specrecipe.author.init.offers import UNPUBLISHED, Offer, catalogue_recipe, offer_of_drafter, offers_for
from specrecipe.author.init.request import Request
from specrecipe.author.init.settings import IMAGE_SOURCE, StartingSettings, settings_for, with_aiter
from specrecipe.base.errors import SpecrecipeError, UsageError
from specrecipe.facts.checkpoints import Checkpoint
from specrecipe.facts.checkpoints.locking import is_hub_id
from specrecipe.facts.published import FLOOR_MARGIN
from specrecipe.lint import Finding, lint_loaded
from specrecipe.plan import build_plan
from specrecipe.plan.memory import Layout, estimate, serving_of, smallest_layout
from specrecipe.recipe import LoadedRecipe, RecipeError
from specrecipe.recipe.gpus import GPUS_PER_NODE
from specrecipe.recipe.loading import load_whole
from specrecipe.recipe.source import Source
from specrecipe.templating import render_template

_STARTING_CONTEXT = 32768
_CPU_CONTEXT = 2048
_CPU_SEQUENCES = 4
_SHOWCASE = "gemma4-mtp"  # any catalogue recipe would do: they share one tokens/s floor


class Starter(NamedTuple):
    text: str
    offer: Offer
    findings: list[Finding]
    lockable: bool
    notes: tuple[str, ...] = ()


def start_recipe(request: Request) -> Starter:
    """The first offer that lint has no error for: an older release may lack the fastest method."""
    folder = request.path.parent
    drafter = None if request.drafter is None else model_name(request.drafter, folder)
    request = request._replace(model=model_name(request.model, folder), drafter=drafter)
    target = read_target(request)
    offers = offers_for(request, target)
    if drafter and not _wanted(offers, request):
        offers.append(offer_of_drafter(drafter, request))
    if not (wanted := _wanted(offers, request)):
        known = ", ".join(dict.fromkeys(offer.method for offer in offers))
        remedy = f"Choose from: {known}. Or name a --drafter."
        raise UsageError(f"init has no {request.method} recipe for {request.model}.", remedy)
    refusals: list[tuple[Offer, list[Finding]]] = []
    for offer in wanted:
        starter = _starter(_Draft(request, target, offers, offer, settings_for(request, offer, offers)))
        if not (errors := [finding for finding in starter.findings if finding.severity == "error"]):
            passed_over = (f"Skipped {one.method}: {found[0].message}" for one, found in refusals)
            return starter._replace(notes=(*passed_over, *starter.notes))
        refusals.append((offer, errors))
    reasons = "".join(f"\n  {error.message} {error.remedy}" for error in refusals[0][1])
    raise SpecrecipeError(f"No recipe for {request.model} would work with vLLM {request.version}:{reasons}")


def _wanted(offers: list[Offer], request: Request) -> list[Offer]:
    return [one for one in offers if request.method in (None, one.method) and request.drafter in (None, one.drafter)]


class _Draft(NamedTuple):
    request: Request
    target: Checkpoint | None
    offers: list[Offer]
    offer: Offer
    settings: StartingSettings
    smallest: Layout | None = None  # None until one is known to fit
    request_cache: int = 0


def _starter(draft: _Draft) -> Starter:
    plan = build_plan(_load(draft))
    if serving := serving_of(replace(plan, target=replace(plan.target, known=draft.target))):
        draft = draft._replace(smallest=smallest_layout(serving), request_cache=estimate(serving).cache)
    findings = lint_loaded(_load(draft))
    if any(finding.rule == "sparse-without-aiter" for finding in findings):
        draft = draft._replace(settings=with_aiter(draft.settings))
        findings = lint_loaded(_load(draft))
    notes = draft.settings.notes
    if draft.request.drafter and draft.offer.heading == UNPUBLISHED and not (draft.target and plan.drafting_checkpoint):
        notes += (f"Not checked: whether {draft.request.drafter} fits this target, since a checkpoint is unknown.",)
    lockable = any(name and is_hub_id(name) for name in (draft.request.model, draft.offer.drafter))
    return Starter(_text(draft), draft.offer, findings, lockable, notes)


def _load(draft: _Draft) -> LoadedRecipe:
    try:
        return load_whole(Source(draft.request.path, _text(draft)))
    except RecipeError as error:
        problem = error.problems[0]
        raise UsageError(problem.message, problem.remedy) from None


def _text(draft: _Draft) -> str:
    request, offer, settings = draft.request, draft.offer, draft.settings
    layout = settings.layout or draft.smallest
    longest = (draft.target and draft.target.context_length) or settings.longest_context
    by_heading: dict[str, list[Offer]] = {}
    for one in draft.offers:
        by_heading.setdefault(one.heading, []).append(one)
    return render_template(
        "init.yaml.j2",
        **draft._asdict(),
        by_heading=by_heading,
        layout=layout,
        surges=layout is None or layout.gpus < GPUS_PER_NODE,
        name=_name(request),
        context=_context(draft, longest),
        longest=longest,
        options={} if request.on_cpu else offer.options,
        args=settings.args or (_cpu_args(draft) if request.on_cpu else {}),
        floor=offer.catalogue and offer.catalogue.recipe.smoke.expect.min_accepted_length,
        floor_margin=FLOOR_MARGIN,
        objective=catalogue_recipe(_SHOWCASE).tree["smoke"]["expect"]["min_tokens_per_second"],
        image_source=IMAGE_SOURCE,
        value=_yaml_value,
    )


def _cpu_args(draft: _Draft) -> dict[str, object]:
    """Left alone, vLLM compiles for minutes and takes most of the machine's memory for its cache."""
    mebibytes = _CPU_SEQUENCES * draft.request_cache // 2**20 + 1
    cache = {"kv-cache-memory-bytes": f"{mebibytes}M"} if draft.request_cache else {}
    return {"enforce-eager": True, "max-num-seqs": _CPU_SEQUENCES, **cache}


def _context(draft: _Draft, longest: int | None) -> int | str | None:
    """A model's own limit, often 262144 or more, would size the layout for requests that few people send."""
    # vLLM refuses a drafter's context that is longer than the target's.
    least = int(draft.offer.options.get("max_model_len", 0))
    usual = _CPU_CONTEXT if draft.request.on_cpu else max(least, _STARTING_CONTEXT)
    return draft.settings.context or (longest and min(usual, longest))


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
