"""The flags, variables, context and layout that go with an offer."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from specrecipe.author.init.offers import Offer
from specrecipe.author.init.request import Request
from specrecipe.facts.releases import release_for
from specrecipe.facts.vllm_recipes import PublishedSpeculation, Setup, setups_of
from specrecipe.lint.rules.environment import AITER
from specrecipe.plan.memory import Layout
from specrecipe.recipe import LoadedRecipe
from specrecipe.recipe.gpus import CPU
from specrecipe.recipe.sections.vllm import TYPED_FLAGS

IMAGE_SOURCE = "/app/vllm/"  # where the official ROCm image keeps vLLM's examples

_LAYOUT_FLAGS = ("tensor-parallel-size", "pipeline-parallel-size", "data-parallel-size")
_REASON_TO_LEAVE_OUT = {
    "allowed-local-media-path": "lets clients read the pod's files",
    "trust-request-chat-template": "lets clients run templates of their own",
    "trust-request-mm-kwargs": "lets clients set the media processor's limits",
    "lora-modules": "names a folder that the pod does not have",
}


class StartingSettings(NamedTuple):
    args: Mapping[str, Any] = {}
    env: Mapping[str, str] = {}
    context: int | str | None = None
    longest_context: int | None = None
    layout: Layout | None = None  # where one is published
    startup_timeout: int | None = None
    notes: tuple[str, ...] = ()


def settings_for(request: Request, offer: Offer, offers: list[Offer]) -> StartingSettings:
    """An offer from vLLM's recipes uses their settings. Any other uses the settings in the catalogue, if it has any."""
    catalogue = next(filter(None, (one.catalogue for one in (offer, *offers))), None)
    if request.setup and (offer.published or not catalogue):
        return _from_vllm(request.setup, offer.published, request.version)
    if catalogue and (catalogue.recipe.hardware.gpu == CPU) == request.on_cpu:
        return _from_catalogue(catalogue)
    if request.later_release:
        return StartingSettings(
            notes=(f"vLLM's recipe is for {request.later_release} or later, so its flags are not used.",)
        )
    return StartingSettings()


def with_aiter(settings: StartingSettings) -> StartingSettings:
    note = f"Set {AITER}, which this model's sparse attention needs."
    return settings._replace(env={**settings.env, AITER: "1"}, notes=(*settings.notes, note))


def _from_catalogue(loaded: LoadedRecipe) -> StartingSettings:
    recipe, timeout = loaded.recipe, loaded.tree["kubernetes"].get("startup_timeout")
    return StartingSettings(recipe.vllm.args, recipe.vllm.env, recipe.target.stated_context, startup_timeout=timeout)


def _from_vllm(setup: Setup, speculation: PublishedSpeculation | None, version: str) -> StartingSettings:
    args = setup.args | (speculation.args if speculation else {})
    env = setup.env | (speculation.env if speculation else {})
    if str(args.get("chat-template")).startswith("examples/"):
        args["chat-template"] = IMAGE_SOURCE + args["chat-template"]
    left_out = _left_out(args, env, version)
    return StartingSettings(
        args={name: value for name, value in args.items() if name not in TYPED_FLAGS and f"--{name}" not in left_out},
        env={name: value for name, value in env.items() if name not in left_out},
        context=args.get("max-model-len"),
        longest_context=setup.context_length,
        layout=Layout(*(int(args.get(flag, 1)) for flag in _LAYOUT_FLAGS)),
        notes=(*_caveats(setup), *(f"Left out the published {name}, which {why}." for name, why in left_out.items())),
    )


def _left_out(args: Mapping[str, Any], env: Mapping[str, str], version: str) -> dict[str, str]:
    release = release_for(version)
    unknown = [f"--{name}" for name in args if name not in release.flags]
    unknown += [name for name in env if name.startswith("VLLM_") and name not in release.variables]
    unwanted = {f"--{name}": why for name, why in _REASON_TO_LEAVE_OUT.items() if name in args}
    return unwanted | dict.fromkeys(unknown, f"vLLM {release.version} does not have")


def _caveats(setup: Setup) -> list[str]:
    caveats = [] if setup.verified else [f"vLLM's recipe is not marked as verified on {setup.gpu}."]
    elsewhere = [gpu for gpu, other in setups_of(setup.checkpoint).items() if other.speculations]
    if elsewhere and not setup.speculations:
        caveats.append(f"vLLM's recipe uses speculation on {', '.join(elsewhere)}, but not on {setup.gpu}.")
    if setup.image and not re.search(r":(v[\d.]+|latest)$", setup.image):
        caveats.append(f"vLLM's recipe runs {setup.image}, which may hold code that the release lacks.")
    return caveats
