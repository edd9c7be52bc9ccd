"""The facts of the pages, as the records that `specrecipe.facts.vllm_recipes` reads. No sentence is carried over."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

from scripts.vllm_recipes.commands import Command, Flags, command, flags_of
from scripts.vllm_recipes.pages import SPECULATION, Data, Placement, checkpoint_of, part, placements, read_pages
from specrecipe.base.methods import MTP
from specrecipe.facts.flags import Arguments, read_argument
from specrecipe.facts.releases import release_for, version_number
from specrecipe.facts.vllm_recipes import FAMILIES_FILE, RECIPES_URL, SETUPS_FILE
from specrecipe.recipe.sections.vllm import LAUNCH_FLAGS
from tests.lab.vllm import VLLM_VERSION

SOURCE = f"The recipes/ folder of vLLM {VLLM_VERSION}, by the vLLM project's contributors (Apache-2.0): {RECIPES_URL}"
_KEY_OF_FLAG = {"spec-method": "method", "spec-model": "model", "spec-tokens": "num_speculative_tokens"}


def fact_files(folder: Path) -> dict[Path, str]:
    pages = read_pages(folder)
    families = {_name(page): json.dumps(_family(page)) for page in pages}
    setups = {
        checkpoint: "[\n" + ",\n".join(f"    {json.dumps(record)}" for record in records) + "\n  ]"
        for checkpoint, records in _setups(pages).items()
    }
    return {FAMILIES_FILE: _text("families", families), SETUPS_FILE: _text("setups", setups)}


def _text(key: str, entries: dict[str, str]) -> str:
    lines = ",\n".join(f"  {json.dumps(name)}: {entries[name]}" for name in sorted(entries))
    return f'{{"source": {json.dumps(SOURCE)},\n"{key}": {{\n{lines}\n}}}}\n'


def _name(page: Data) -> str:
    return page["model"]["model_id"]


def _family(page: Data) -> Data:
    checkpoints: dict[str, str] = {}
    for variant in page["variants"].values():
        checkpoints.setdefault(checkpoint_of(page, variant), variant["precision"])
    arguments = (_arguments(flags_of(words)) for words in _argument_lists(part(page, "features", SPECULATION)))
    speculations = filter(None, (_take_speculation(args, checkpoints) for args in arguments))
    drafters = {one["drafter"]: [one["method"], one["length"]] for one in speculations if "drafter" in one}
    return _stated({"checkpoints": checkpoints, "drafters": drafters})


def _argument_lists(feature: Data) -> Iterator[list[object]]:
    """Of every mode, on every kind of hardware."""
    yield feature.get("args") or []
    for inner in (*part(feature, "modes").values(), *part(feature, "hardware_overrides").values()):
        yield from _argument_lists(inner)


def _setups(pages: list[Data]) -> dict[str, list[Data]]:
    """For the pages that speculate, and for the others where they are verified. GPUs that agree share a record."""
    chosen: dict[tuple[str, str], Placement] = {}
    for page in pages:
        for placement in placements(page) if "embedding" not in page["meta"]["tasks"] else ():
            if placement.is_verified or SPECULATION in part(page, "features"):
                chosen.setdefault((placement.checkpoint, placement.gpu.name), placement)
    records: dict[str, dict[str, Data]] = {}
    for (checkpoint, gpu), placement in chosen.items():
        setup = _setup(placement)
        record = records.setdefault(checkpoint, {}).setdefault(json.dumps(setup), {"gpus": [], "verified": []} | setup)
        record["gpus"].append(gpu)
        record["verified"] += [gpu] * placement.is_verified
    return {checkpoint: list(map(_stated, by_content.values())) for checkpoint, by_content in records.items()}


def _setup(placement: Placement) -> Data:
    strategy = placement.strategies()[0]
    plain = command(placement, strategy, None)
    modes = placement.modes(SPECULATION, strategy)
    return {
        "family": _name(placement.page),
        "context_length": placement.page["model"].get("context_length"),
        "first_release": _first_release(placement),
        "image": _image(placement),
        "args": _arguments(plain.flags),
        "env": plain.env,
        "speculations": [_speculation(command(placement, strategy, mode), plain) for mode in modes],
    }


def _first_release(placement: Placement) -> str | None:
    stated = (str(source.get("min_vllm_version")) for source in (placement.page["model"], placement.variant))
    return max((version for version in stated if re.fullmatch(r"[\d.]+", version)), key=version_number, default=None)


def _image(placement: Placement) -> str | None:
    """A plain `docker_image` is NVIDIA's, except among the settings for AMD hardware."""
    variant = placement.variant
    own = (part(variant, "hardware_overrides", key).get("docker_image") for key in (placement.gpu.name.lower(), "amd"))
    by_brand = (source.get("docker_image") for source in (variant, placement.page["model"]))
    return next(filter(None, (*own, *(images.get("amd") for images in by_brand if isinstance(images, dict)))), None)


def _speculation(speculative: Command, plain: Command) -> Data:
    args = _arguments(speculative.flags)
    speculation = _take_speculation(args, [plain.placement.checkpoint])
    return _stated(
        speculation | {"args": _beyond(args, _arguments(plain.flags)), "env": _beyond(speculative.env, plain.env)}
    )


def _take_speculation(args: Data, targets: list[str] | Data) -> Data:
    config = args.pop("speculative-config", {})
    config |= {key: args.pop(flag) for flag, key in _KEY_OF_FLAG.items() if flag in args}
    if not config:
        return {}
    drafter = config.pop("model", None)
    if "method" not in config and not drafter.endswith("-assistant"):
        raise ValueError(f"no method is given for {drafter}")
    method = release_for(VLLM_VERSION).method(config.pop("method", MTP.name)).name
    if drafter and drafter.startswith("$"):
        # The reader is told to point this variable at the target's subfolder that is named after the method.
        drafter, config["subfolder"] = None, method
    length = int(config.pop("num_speculative_tokens"))
    return _stated(
        {"method": method, "length": length, "drafter": None if drafter in targets else drafter, "options": config}
    )


def _arguments(flags: Flags) -> Data:
    """Each flag under its own name, with the value that vLLM ends up with."""
    release = release_for(VLLM_VERSION)
    given = (read_argument(flag, tuple(words) or True, release) for flag, words in flags.items())
    return {name: value for name, value in Arguments(given).values.items() if name not in LAUNCH_FLAGS}


def _beyond(values: Data, base: Data) -> Data:
    return {key: value for key, value in values.items() if base.get(key) != value}


def _stated(record: Data) -> Data:
    return {key: value for key, value in record.items() if value}
