"""Recognising the kind of input (script, config file, Compose file, manifests), and finding every server in it."""

import re

from specrecipe.base.errors import SpecrecipeError
from specrecipe.facts.releases import latest_version, release_for
from specrecipe.recipe.discovery import looks_like_recipe, top_keys
from specrecipe.recipe.reader import parse
from specrecipe.recipe.sections.vllm import flag_name
from specrecipe.recipe.source import Location, MappingNode, Problem, RecipeError, Scalar, Source
from specrecipe.sources import slurm
from specrecipe.sources.allowance import BY_ITSELF, Allowance
from specrecipe.sources.commands import Scope, from_shell_text, listed, within_limit
from specrecipe.sources.invocation import Invocation
from specrecipe.sources.manifests.nodes import mappings_below
from specrecipe.sources.places import first_line

_STARTS_LIKE_YAML = re.compile(
    r"""(?:[ \t]*(?:#.*|%.*|---.*|```.*)?\r?\n)*+\s*(?:\{\s*["'{]|["']?[\w.-]+["']?:(?:\s|$))"""
)
_PLATFORM_KEY = re.compile(r"""(?:^|[{,])[ \t]*["']?(?:apiVersion|services|servingEngineSpec)["']? *:""", re.MULTILINE)
_JSON_KEY = re.compile(r'"([\w-]{1,60})"\s*:')
_TEMPLATE_ACTION = re.compile(r"\{\{-?\s*[.$/a-z]")
_WHAT_IMPORTS = "Give a script, a vLLM --config file, a Compose file, manifests or production-stack's values."


def is_foreign(source: Source) -> bool:
    """Whether a file that is not a recipe is a supported kind of input, even if it has no server in it."""
    text = source.text
    if not _STARTS_LIKE_YAML.match(text):
        return source.path.suffix.lower() not in (".yaml", ".yml") or bool(
            re.search(r"\bvllm( serve|/|\.entrypoints)", text)
        )
    return bool(_PLATFORM_KEY.search(text) or _is_config(text))


def _is_config(text: str) -> bool:
    """Other programs' files have a `model` and a `port` too, so most of its keys must be vLLM's."""
    keys = [flag_name(key) for key in top_keys(text) or _JSON_KEY.findall(text, 0, 2**16)]
    known = [key for key in keys if key in release_for(latest_version()).flags]
    return "speculative-config" in known or (
        3 * len(known) >= 2 * len(keys) and ("model" in known or "-" in "".join(known))
    )


def invocations_in(source: Source) -> list[Invocation]:
    if "\0" in source.text:
        raise SpecrecipeError("The input is not text.", _WHAT_IMPORTS)
    read = _from_yaml if _STARTS_LIKE_YAML.match(source.text) else _from_script
    return read(source, Allowance())


def servers_in(source: Source) -> list[Invocation]:
    """The invocations, without other programs' config files or containers only named after vLLM, such as a router."""
    found = [one for one in invocations_in(source) if one.config is None or _is_config(source.text)]
    return [one for one in found if not one.is_guess or _is_likely(one)]


def _is_likely(guess: Invocation) -> bool:
    names_a_model = (
        any("/" in word or word.startswith("--model") for word in guess.words[:1]) or "--model" in guess.words
    )
    return names_a_model and "vllm" in (guess.image or "") and not re.search("router|export|bench", guess.image or "")


def invocation_in(source: Source) -> Invocation:
    """The single server to import. Raises an error if the input has none, or several."""
    if looks_like_recipe(source.text):
        raise SpecrecipeError("This is a recipe already.", "Run `specrecipe lint` to check it.")
    found = [one for one in invocations_in(source) if not one.is_worker]
    # A router or an exporter may have vLLM in its name, but has no GPU.
    found = [one for one in found if not (one.is_guess or one.is_opaque)] or found
    found = [one for one in found if one.host.has_gpus] or found
    if not found:
        raise SpecrecipeError("Nothing in the input starts vLLM.", _WHAT_IMPORTS)
    if len(found) > 1:
        lines = listed([str(one.start.line) for one in found])
        message = f"The input starts vLLM {len(found)} times, on the lines {lines}."
        raise SpecrecipeError(message, "A recipe is one server, so import them one at a time.")
    return found[0]


def _from_script(source: Source, allowance: Allowance) -> list[Invocation]:
    text = Scalar.at(Location(source, 0, len(source.text)), source.text)
    found, directives = from_shell_text(text, Scope({}, allowance, {})), slurm.directives_in(source)
    for invocation in found:
        slurm.take_options(invocation, directives)
        invocation.host.is_shared = len(found) > 1
        if directives:
            invocation.notes.append("Only the image and the GPU model are imported from the #SBATCH lines.")
    return found


def _from_yaml(source: Source, allowance: Allowance) -> list[Invocation]:
    try:
        documents = parse(source, any_tag=True)
    except RecipeError as error:
        if error.problems[0].rule == "over-limit":
            raise RecipeError(error.problems[0]._replace(remedy=BY_ITSELF)) from None
        if error.problems[0].rule != "yaml-syntax" or not (action := _TEMPLATE_ACTION.search(source.text)):
            raise
        place, message = Location(source, *action.span()), "Not checked: this file, which is a template."
        remedy = "Pipe in the rendered output, as in `helm template CHART | specrecipe lint -`."
        raise RecipeError(Problem(place, message, remedy, "not-checked", "note")) from None
    found: list[Invocation] = []
    roots = [document.root for document in documents if isinstance(document.root, MappingNode)]
    if any("apiVersion" in root for root in roots):
        from specrecipe.sources.manifests.server import from_manifests

        found = from_manifests([root for root in roots if "kind" in root], allowance)
    may_hold_values = "servingEngineSpec" in source.text
    for root in roots:
        more = _from_document(root, allowance, is_alone=len(roots) == 1, may_hold_values=may_hold_values)
        found = within_limit([*found, *more]) if more else found
    for problem in (problem for document in documents for problem in document.problems) if found else ():
        # When a key appears twice, vLLM and kubectl use the last value.
        owner = next((one for one in found if one.start.start >= problem.location.start), found[-1])
        owner.traps.append(problem._replace(message=f"{problem.message} This one counts.", severity="warning"))
    return found


def _from_document(
    root: MappingNode, allowance: Allowance, *, is_alone: bool, may_hold_values: bool
) -> list[Invocation]:
    # production-stack's values may be inside a HelmRelease, an Argo CD Application or a parent chart's values.
    if may_hold_values:
        from specrecipe.sources.platforms.production_stack import from_values

        holder = root if "apiVersion" in root else MappingNode()
        for values in (one for one in mappings_below(root) if "servingEngineSpec" in one):
            return from_values(values, allowance, holder)
    if "apiVersion" in root:
        return []
    if "services" in root:
        from specrecipe.sources.compose import from_compose

        return from_compose(root, allowance)
    return [Invocation(first_line(root.place), config=root)] if is_alone else []
