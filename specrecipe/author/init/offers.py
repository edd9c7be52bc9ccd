"""The offers for a target: each is a method and drafter that it can use. The most promising comes first."""

from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any, NamedTuple

from specrecipe.author.init.model import read_drafter
from specrecipe.author.init.request import Request
from specrecipe.base.errors import UsageError
from specrecipe.base.methods import DRAFT_MODEL, DSPARK, MTP, NGRAM, method_named
from specrecipe.facts.checkpoints import Checkpoint
from specrecipe.facts.pairings import copies_of, published_drafter
from specrecipe.facts.published import DATASETS, STUDY_AUTHORS, STUDY_URL, PublishedPair, sweeps, sweeps_for
from specrecipe.facts.releases import Release, release_for
from specrecipe.facts.vllm_recipes import PublishedSpeculation, family_of, has_speculation, setups_of
from specrecipe.files import bundled
from specrecipe.recipe import LoadedRecipe, load_recipe
from specrecipe.recipe.layers import catalogue_names

_STARTING_LENGTH = 3
UNPUBLISHED = "Not measured or published for this model:"


class Offer(NamedTuple):
    method: str
    length: int
    about: str
    heading: str = UNPUBLISHED  # says where it comes from
    drafter: str | None = None
    options: Mapping[str, Any] = {}
    catalogue: LoadedRecipe | None = None  # the catalogue recipe for this exact target and method
    sweep: PublishedPair | None = None  # the published measurements of that recipe
    published: PublishedSpeculation | None = None  # as vLLM's recipes give it for this target and GPU


@cache
def catalogue_recipe(name: str) -> LoadedRecipe:
    return load_recipe(bundled("recipes") / f"{name}.yaml")


def offers_for(request: Request, target: Checkpoint | None) -> list[Offer]:
    """One for each method and drafter."""
    setup = request.setup
    # If vLLM's recipe uses speculation only on other AMD GPUs, it has left this GPU out on purpose.
    is_ruled_out = setup and not setup.speculations and has_speculation(request.model) and not request.method
    offers = [
        *_from_catalogue(request.model),
        *_from_vllm(request),
        *(_built_in(target, release_for(request.version)) if target and not is_ruled_out else ()),
        *_from_relatives(request),
        Offer(NGRAM.name, _STARTING_LENGTH, "needs no drafter; helps where answers repeat the prompt"),
        *_from_family(request.model),
    ]
    distinct: dict[tuple[str, str | None], Offer] = {}
    for offer in offers:
        distinct.setdefault((offer.method, offer.drafter), offer)
    return list(distinct.values())


def offer_of_drafter(drafter: str, request: Request) -> Offer:
    """For a drafter that nobody has published with this target."""
    facts = read_drafter(drafter, request.path.parent, is_needed=request.method is None)
    made_for, length = published_drafter(drafter) or (None, _STARTING_LENGTH)
    if facts:
        made_for, length = (facts.method or DRAFT_MODEL).name, facts.intended_length or facts.trained_length or length
    method = request.method or made_for
    if method is None:
        raise UsageError(f"init cannot read {drafter}, so its method is unknown.", "Pass --method.")
    if not method_named(method).loads_weights:
        raise UsageError(f"{method} loads no drafter.", "Leave out --method or --drafter.")
    return Offer(method, length, drafter, drafter=drafter)


def _from_catalogue(model: str) -> Iterator[Offer]:
    for sweep in sweeps_for(model):
        offer = _as_in(catalogue_recipe(sweep.recipe))
        speedup = f"{min(sweep.best.speedups):.2f}x to {max(sweep.best.speedups):.2f}x"
        heading = (
            f"Speedups published by {STUDY_AUTHORS} on {sweep.tensor_parallel} x {sweep.gpu}, "
            f"across {', '.join(DATASETS)}:\n{STUDY_URL}"
        )
        yield offer._replace(about=f"{speedup}  {offer.about}", heading=heading, sweep=sweep)
    unmeasured = sorted(set(catalogue_names()) - {sweep.recipe for sweep in sweeps()})
    yield from (_as_in(loaded) for loaded in map(catalogue_recipe, unmeasured) if loaded.recipe.target.model == model)


def _as_in(loaded: LoadedRecipe) -> Offer:
    one, heading = loaded.recipe.speculation, f"From the catalogue's {loaded.recipe.name}, which is not measured:"
    return Offer(one.method, one.proposal_length, one.drafter or "built in", heading, one.drafter, one.options, loaded)


def _from_vllm(request: Request) -> Iterator[Offer]:
    if setup := request.setup:
        heading = f"From vLLM's recipes, with no speedups given: {setup.url}"
        yield from (_as_published(one, heading)._replace(published=one) for one in setup.speculations)


def _as_published(one: PublishedSpeculation, heading: str) -> Offer:
    return Offer(one.method, one.length, one.drafter or "built in", heading, one.drafter, one.options)


def _from_relatives(request: Request) -> Iterator[Offer]:
    """Drafters for the model's other precisions, and for other GPUs and releases if this pair has no vLLM recipe."""
    heading = "Published for this model at another precision, or on another GPU or release:"
    for model in (request.model, *copies_of(request.model)):
        measured = (offer._replace(heading=heading, catalogue=None, sweep=None) for offer in _from_catalogue(model))
        setups = (setup for setup in setups_of(model).values() if setup.gpu == request.gpu or not request.setup)
        published = (_as_published(one, heading) for setup in setups for one in setup.speculations)
        yield from (offer._replace(about=offer.drafter) for offer in (*measured, *published) if offer.drafter)


def _from_family(model: str) -> Iterator[Offer]:
    """These come after n-gram, so they are listed, but chosen only if the user asks for them."""
    family, heading = family_of(model), "In vLLM's recipes only for other hardware or another variant:"
    for drafter, (method, length) in family.drafters.items() if family else ():
        yield Offer(method, length, drafter, heading, drafter)


def _built_in(target: Checkpoint, release: Release) -> list[Offer]:
    if target.built_in_dspark:
        return [Offer(DSPARK.name, target.trained_length or _STARTING_LENGTH, "the model's own DSpark drafter")]
    if not (release.mtp_head(target) and target.mtp_layers) or target.has_mtp_tensors is False:
        return []
    # vLLM refuses a length past the head's layers unless it is a multiple of them.
    length = target.mtp_layers if target.mtp_layers == 2 else _STARTING_LENGTH
    return [Offer(MTP.name, length, "the model's own multi-token prediction head")]
