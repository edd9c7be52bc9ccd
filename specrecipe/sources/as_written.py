"""An invocation as a recipe for lint: as it stands, mistakes and all, with a stand-in for what is out of sight."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from specrecipe.base.errors import SpecrecipeError
from specrecipe.base.methods import MTP, NONE, SUFFIX, method_named
from specrecipe.base.secrets import has_secret
from specrecipe.facts.flags import size_of
from specrecipe.facts.releases import latest_version, release_for
from specrecipe.recipe.sections.speculation import TYPED_OPTIONS, method_name
from specrecipe.recipe.sections.vllm import LAUNCH_FLAGS, TYPED_FLAGS
from specrecipe.recipe.source import Location, MappingNode, Problem, Route, Scalar, Severity
from specrecipe.recipe.values import is_model_name, shown
from specrecipe.sources.arguments import flags_in
from specrecipe.sources.hidden import json_with_gaps, stand_in_of, unexpanded_name
from specrecipe.sources.host import LOOPBACK, Host, whole
from specrecipe.sources.invocation import Invocation, Unseen
from specrecipe.sources.recipe import PlacedRecipe, places_in, recipe_of, route_of
from specrecipe.sources.release import image_named, in_full, release_in
from specrecipe.sources.speculation import KEY_OF_FLAG, take_speculation

_SPECULATION = "speculative-config"
_LENGTH = "num_speculative_tokens"
_UNSEEN_MODEL, _UNSEEN_VALUE = "/out-of-sight", "0"
_UNSEEN_OPTIONS = {"model": f"{_UNSEEN_MODEL}/drafter", _LENGTH: 1}
_SIZES = [flag for flag, key in TYPED_FLAGS.items() if key.startswith("hardware.")]
# No rule about another flag turns on the values of these.
_INERT = re.compile(r"served-model-name|api-key|hf-token|.*(template|-dir|-path|-port|-address|-rank)|(otlp|ssl)-.*")
_IMAGE_FILE = re.compile(r".*\.(sif|sqsh|squashfs)")


class AsWritten:
    """`problems` are those that no recipe could hold. Lint finds no fault at or below the routes in `hidden`."""

    def __init__(self, invocation: Invocation, folder: Path, version: str | None) -> None:
        self.invocation, self._folder = invocation, folder
        self.problems: list[Problem] = []
        self.hidden: set[Route] = set()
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
        return bool(self.invocation.faults) or any(route[0] == "hardware" for route in self.hidden)

    def hides(self, what: str) -> bool:
        """Whether flags or variables may be set out of sight."""
        return any(one.may_set == what for one in self.invocation.unseen)

    def recipe(self, gpu: str) -> PlacedRecipe:
        flags = self.flags.copy()
        for name in LAUNCH_FLAGS:
            flags.pop(name, None)
        for name in [name for name in flags if name != _SPECULATION]:
            self._settle(flags, name)
        if "model" not in flags:
            self._hide(route_of("model"), self.invocation.start, "the model, which is not named here")
            flags["model"] = _UNSEEN_MODEL
        speculation = self._speculation(flags)
        data = recipe_of(flags, speculation, gpu, self._vllm, self._variables())
        return PlacedRecipe(data, self._places, self._places.get(route_of("model"), self.invocation.start))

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

    def _report(self, place: Location, message: str, remedy: str, rule: str, severity: Severity = "error") -> None:
        self.problems.append(Problem(place, message, remedy, rule, severity))

    def _hide(self, route: Route, place: Location, what: str, *, matters: bool = True) -> None:
        self.hidden.add(route)
        self.invocation.unseen.append(Unseen(place, what, "", "flags" if matters else "nothing"))

    def _hide_value(self, route: Route, place: Location, title: str, value: Any, *, matters: bool = True) -> None:
        name = unexpanded_name(value)
        if name in self.invocation.env or name in self.invocation.shell_variables:
            remedy = "A shell expands it between double quotes, and not between single ones."
            if self.invocation.workload:
                remedy = f"Kubernetes expands $({name}). A shell expands ${name}, but not between single quotes."
            self._report(
                place, f"Nothing expands {stand_in_of(value)}, so vLLM gets that text.", remedy, "mangled-value"
            )
        if matters or not has_secret(title.lstrip("-"), "a-long-secret"):
            self._hide(route, place, f"{title}, which is {stand_in_of(value)}", matters=matters)
        self.hidden.add(route)

    def _settle(self, flags: MappingNode, name: str) -> None:
        """Leaves a value that a recipe can hold."""
        value, place, route = flags[name], flags.places[name], route_of(name)
        if isinstance(value, str) and value.startswith("{") and stand_in_of(value):
            value = json_with_gaps(value)
        if stand_in_of(value):
            title = "the model" if name == "model" else f"--{name}"
            self._hide_value(route, place, title, value, matters=not _INERT.fullmatch(name))
        elif value == "" and self.invocation.shell_variables:
            self._hide(route, place, f"--{name}, which is empty unless something else sets it")
        elif name == "model" and not is_model_name(value):
            self._hide(route, place, "the model, which is neither a hub id nor a full path")
        elif wanted := _wanted_instead(name, value):
            self._report(place, f"--{name} cannot be {shown(value)}.", f"It must be {wanted}.", "invalid-flag-value")
            self.hidden.add(route)
        else:
            return
        if name in KEY_OF_FLAG:
            return
        if name in TYPED_FLAGS:
            del flags[name]
        else:
            flags[name] = _UNSEEN_VALUE
        if name == "model":
            flags[name] = _UNSEEN_MODEL

    def _variables(self) -> dict[str, Scalar]:
        env = {name: value for name, value in self.invocation.env.items() if re.fullmatch(r"[A-Za-z_]\w*", name, re.A)}
        for name, value in env.items():
            if stand_in := stand_in_of(value):
                self.hidden.add(("vllm", "env", name))
                env[name] = Scalar.at(value.place, "")
                if name.startswith("VLLM_") and not re.search("KEY|HOST|PORT", name):
                    what = f"{name}, which is {stand_in}"
                    self.invocation.unseen.append(Unseen(value.place, what, "", "variables"))
        return env

    def _speculation(self, flags: MappingNode) -> dict[str, Any]:
        place = self._places.get(("speculation",), self.invocation.start)
        config = self._speculative_config(flags, place)
        if config is None:
            self.hidden.add(("speculation",))
            return {"method": NONE.name}
        written = config.get("method")
        lacks_length = bool(config) and _LENGTH not in config
        flags[_SPECULATION] = config | ({_LENGTH: 1} if lacks_length else {})
        try:
            section = take_speculation(flags, self._folder, [])
        except SpecrecipeError as error:
            self._report(place, error.message, error.remedy, "invalid-flag-value")
            return {"method": NONE.name}
        method = method_named(section["method"])
        if config and written is None:
            message = f"No method is named, so vLLM guesses one from the drafter. Lint takes it for {method}."
            self._report(place, message, f'Add "method": "{method}".', "missing-key", "warning")
        elif config and (written != method_name(written) or method is NONE):
            remedy = f"Remove --{_SPECULATION}." if method is NONE else f"Write {method}."
            where = self._places.get(("speculation", "method"), place)
            self._report(where, f"vLLM has no method {shown(written)}.", remedy, "unknown-method")
        elif config:
            section["method"] = written
        if lacks_length:
            self.hidden.add(("speculation", "proposal_length"))
        if lacks_length and method not in (MTP, SUFFIX, NONE):
            unless = "" if method.looks_up else ", unless the drafter's config gives a length"
            message, remedy = f"Without {_LENGTH}, vLLM refuses to start{unless}.", f'Add it, as in "{_LENGTH}": 3.'
            self._report(place, message, remedy, "missing-key", "warning" if unless else "error")
        return section

    def _speculative_config(self, flags: MappingNode, place: Location) -> dict[str, Any] | None:
        """With the flags that stand for its keys. None where even the method is unknown."""
        given = flags.pop(_SPECULATION, {})
        parts = {key: (flag, flags.pop(flag)) for flag, key in KEY_OF_FLAG.items() if flag in flags}
        config = json_with_gaps(given) if isinstance(given, str) else given
        if not isinstance(config, dict):
            if stand_in_of(given):
                self._hide_value(("speculation",), place, f"--{_SPECULATION}", given)
            elif given not in ("", "None"):
                remedy = """Put single quotes around it and double quotes inside, as in '{"method": "mtp"}'."""
                self._report(place, f"What reaches vLLM as --{_SPECULATION} is not JSON.", remedy, "mangled-value")
            return None
        config = {key.replace("-", "_"): value for key, value in config.items() if value is not None}
        for key, (flag, value) in parts.items():
            if not self._release.flag(f"--{flag}"):
                message = f"vLLM {self._release.version} has no flag --{flag}."
                self._report(flags.places[flag], message, f"Set {key} in --{_SPECULATION}.", "unknown-flag")
            elif key in config:
                message = f"--{flag} repeats {key} of --{_SPECULATION}, and vLLM refuses that."
                self._report(flags.places[flag], message, "Keep one of them.", "flag-conflict")
            config[key] = size_of(value) or value if isinstance(value, str) else value
        for key, value in list(config.items()):
            route = ("speculation", *([TYPED_OPTIONS[key]] if key in TYPED_OPTIONS else ["options", key]))
            if stand_in_of(value):
                self._hide_value(route, self._places.get(route, place), key, value)
            elif key == "model" and not is_model_name(value) and value != "[ngram]":
                self._hide(
                    route, self._places.get(route, place), "the drafter, which is neither a hub id nor a full path"
                )
            else:
                continue
            if key == "method":
                return None
            config[key] = _UNSEEN_OPTIONS.get(key)
        return {key: value for key, value in config.items() if value is not None}


def _wanted_instead(name: str, value: Any) -> str | None:
    """For the flags that are a recipe's own keys. Rules judge the others."""
    size = size_of(value) if isinstance(value, str) else None
    if name in _SIZES and not (size and size > 0 and value.isdecimal()):
        return "a whole number from 1 up"
    if name == "max-model-len" and not (size and (size > 0 or size == -1)) and str(value).lower() != "auto":
        return "a whole number, such as 8192 or 8K, or auto"
    return None
