"""An invocation as a recipe for lint. Mistakes are kept, and values that the input lacks get placeholders."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from specrecipe.base.secrets import has_secret
from specrecipe.facts.checkpoints.lookup import holds_config
from specrecipe.facts.flags import size_of
from specrecipe.facts.releases import latest_version, release_for
from specrecipe.recipe.sections.vllm import LAUNCH_FLAGS, TYPED_FLAGS
from specrecipe.recipe.source import Location, MappingNode, Scalar
from specrecipe.recipe.values import is_folder, is_model_name, shown
from specrecipe.sources.arguments import flags_in
from specrecipe.sources.hidden import UNSEEN_MODEL, Gaps, json_with_gaps, stand_in_of
from specrecipe.sources.host import LOOPBACK, Host, whole
from specrecipe.sources.invocation import Invocation, Unseen
from specrecipe.sources.recipe import PlacedRecipe, places_in, recipe_of, route_of
from specrecipe.sources.release import image_named, in_full, release_in
from specrecipe.sources.speculation import KEY_OF_FLAG
from specrecipe.sources.written_speculation import SPECULATION, WrittenSpeculation

_UNSEEN_VALUE = "0"
_SIZES = [flag for flag, key in TYPED_FLAGS.items() if key.startswith("hardware.")]
# No rule about another flag depends on the values of these.
_INERT = re.compile(r"served-model-name|api-key|hf-token|.*(template|-dir|-path|-port|-address|-rank)|(otlp|ssl)-.*")
_IMAGE_FILE = re.compile(r".*\.(sif|sqsh|squashfs)")


class AsWritten:
    def __init__(self, invocation: Invocation, folder: Path, version: str | None) -> None:
        self.invocation, self._folder = invocation, folder
        self.gaps = Gaps(invocation)
        self.image = image_named(invocation.image)
        self.named_version = release_in(self.image) or version
        self._vllm = {"version": self.named_version or latest_version(), "image": self._image()}
        self._release = release_for(str(self._vllm["version"]))
        self.flags = flags_in(invocation, self._release, folder)
        self.secret_places = self._secret_places()
        self.host = self._host()
        self._places = places_in(invocation, self.flags)

    @property
    def has_broken_layout(self) -> bool:
        return bool(self.invocation.faults) or any(route[0] == "hardware" for route in self.gaps.routes)

    def recipe(self, gpu: str) -> PlacedRecipe:
        flags = self.flags.copy()
        for name in LAUNCH_FLAGS:
            flags.pop(name, None)
        if self._is_folder_beside_the_script(flags.get("model")):
            flags["model"] = f"./{flags['model']}"
        for name in [name for name in flags if name != SPECULATION]:
            self._settle(flags, name)
        if "model" not in flags:
            self.gaps.hide(route_of("model"), self.invocation.start, "the model, which is not named here")
            flags["model"] = UNSEEN_MODEL
        speculation = WrittenSpeculation(self.gaps, self._places, self._release).take(flags, self._folder)
        data = recipe_of(flags, speculation, gpu, self._vllm, self._variables())
        return PlacedRecipe(data, self._places, self._places.get(route_of("model"), self.invocation.start))

    def _is_folder_beside_the_script(self, model: Any) -> bool:
        """vLLM takes `models/mine` for a folder if there is one, and only otherwise for a hub id."""
        is_bare = isinstance(model, str) and not (is_folder(model) or self.invocation.image)
        return is_bare and holds_config(self._folder / model)

    def _image(self) -> str | None:
        reference = self.invocation.image
        if reference and (stand_in_of(reference) or _IMAGE_FILE.fullmatch(reference)):
            self.invocation.unseen.append(Unseen(reference.place, "the image"))
            return None
        return in_full(str(reference)) if reference else None

    def _host(self) -> Host:
        flags, host = self.flags, replace(self.invocation.host, port=whole(self.flags.get("port", 8000)))
        if self.invocation.is_worker or flags.keys() & {"headless", "uds", "grpc"}:
            return replace(host, without_readiness=None, callers=[])
        return replace(host, loopback=flags.places["host"]) if flags.get("host") in LOOPBACK else host

    def _secret_places(self) -> list[Location]:
        found = [self.flags.places[name] for name, value in self.flags.items() if has_secret(name, value)]
        return found + [value.place for name, value in self.invocation.env.items() if has_secret(name, value)]

    def _settle(self, flags: MappingNode, name: str) -> None:
        """Replace or remove the flag's value if it is unknown, or if a recipe cannot hold it."""
        value, place, route = flags[name], flags.places[name], route_of(name)
        if isinstance(value, str) and value.startswith("{") and stand_in_of(value):
            value = json_with_gaps(value)
        if stand_in_of(value):
            title = "the model" if name == "model" else f"--{name}"
            self.gaps.hide_value(route, place, title, value, matters=not _INERT.fullmatch(name))
        elif value == "" and self.invocation.shell_variables:
            self.gaps.hide(route, place, f"--{name}, which is empty unless something else sets it")
        elif name == "model" and not is_model_name(value):
            self.gaps.hide(route, place, "the model, which is neither a hub id nor a full path")
        elif wanted := _wanted_instead(name, value):
            self.gaps.report(
                place, f"--{name} cannot be {shown(value)}.", f"It must be {wanted}.", "invalid-flag-value"
            )
            self.gaps.routes.add(route)
        else:
            return
        if name in KEY_OF_FLAG:
            return
        if name in TYPED_FLAGS:
            del flags[name]
        else:
            flags[name] = _UNSEEN_VALUE
        if name == "model":
            flags[name] = UNSEEN_MODEL

    def _variables(self) -> dict[str, Scalar]:
        env = {name: value for name, value in self.invocation.env.items() if re.fullmatch(r"[A-Za-z_]\w*", name, re.A)}
        for name, value in env.items():
            if stand_in := stand_in_of(value):
                self.gaps.routes.add(("vllm", "env", name))
                env[name] = Scalar.at(value.place, "")
                if name.startswith("VLLM_") and not re.search("KEY|HOST|PORT", name):
                    what = f"{name}, which is {stand_in}"
                    self.invocation.unseen.append(Unseen(value.place, what, "", "variables"))
        return env


def _wanted_instead(name: str, value: Any) -> str | None:
    """What an invalid value should be. This covers flags that have recipe keys; lint rules check the others."""
    size = size_of(value) if isinstance(value, str) else None
    if name in _SIZES and not (size and size > 0 and value.isdecimal()):
        return "a whole number from 1 up"
    if name == "max-model-len" and not (size and (size > 0 or size == -1)) and str(value).lower() != "auto":
        return "a whole number, such as 8192 or 8K, or auto"
    return None
