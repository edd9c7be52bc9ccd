"""The `speculation` section for lint. Mistakes that import would fix or refuse are reported instead."""

from pathlib import Path
from typing import Any

from specrecipe.base.errors import SpecrecipeError
from specrecipe.base.methods import MTP, NONE, SUFFIX, method_named
from specrecipe.facts.flags import size_of
from specrecipe.facts.releases import Release
from specrecipe.recipe.sections.speculation import method_name
from specrecipe.recipe.source import Location, MappingNode, Route, Severity
from specrecipe.recipe.values import is_model_name, shown
from specrecipe.sources.hidden import UNSEEN_MODEL, Gaps, json_with_gaps, stand_in_of
from specrecipe.sources.speculation import KEY_OF_FLAG, route_of_key, take_speculation

SPECULATION = "speculative-config"
_LENGTH = "num_speculative_tokens"
_UNSEEN_OPTIONS = {"model": f"{UNSEEN_MODEL}/drafter", _LENGTH: 1}


class WrittenSpeculation:
    def __init__(self, gaps: Gaps, places: dict[Route, Location], release: Release) -> None:
        self._gaps, self._places, self._release = gaps, places, release

    def take(self, flags: MappingNode, folder: Path) -> dict[str, Any]:
        place = self._places.get(("speculation",), self._gaps.invocation.start)
        config = self._speculative_config(flags, place)
        if config is None:
            self._gaps.routes.add(("speculation",))
            return {"method": NONE.name}
        written = config.get("method")
        lacks_length = bool(config) and _LENGTH not in config
        flags[SPECULATION] = config | ({_LENGTH: 1} if lacks_length else {})
        try:
            section = take_speculation(flags, folder, [])
        except SpecrecipeError as error:
            self._gaps.report(place, error.message, error.remedy, "invalid-flag-value")
            return {"method": NONE.name}
        method = method_named(section["method"])
        if config and written is None:
            message = f"No method is named, so vLLM guesses one from the drafter. Lint assumes {method}."
            self._gaps.report(place, message, f'Add "method": "{method}".', "missing-key", "warning")
        elif config and (written != method_name(written) or method is NONE):
            remedy = f"Remove --{SPECULATION}." if method is NONE else f"Write {method}."
            where = self._places.get(("speculation", "method"), place)
            self._gaps.report(where, f"vLLM has no method {shown(written)}.", remedy, "unknown-method")
        elif config:
            section["method"] = written
        if lacks_length:
            self._gaps.routes.add(("speculation", "proposal_length"))
        if lacks_length and method not in (MTP, SUFFIX, NONE):
            unless = "" if method.looks_up else ", unless the drafter's config gives a length"
            message, remedy = f"Without {_LENGTH}, vLLM refuses to start{unless}.", f'Add it, as in "{_LENGTH}": 3.'
            self._gaps.report(place, message, remedy, "missing-key", "warning" if unless else "error")
        return section

    def _speculative_config(self, flags: MappingNode, place: Location) -> dict[str, Any] | None:
        """--speculative-config, merged with the flags that set its keys. None if even the method is unknown."""
        given = flags.pop(SPECULATION, {})
        parts = {key: (flag, flags.pop(flag)) for flag, key in KEY_OF_FLAG.items() if flag in flags}
        config = json_with_gaps(given) if isinstance(given, str) else given
        if not isinstance(config, dict):
            if stand_in_of(given):
                self._gaps.hide_value(("speculation",), place, f"--{SPECULATION}", given)
            elif given not in ("", "None"):
                remedy = """Put single quotes around it and double quotes inside, as in '{"method": "mtp"}'."""
                self._gaps.report(place, f"What reaches vLLM as --{SPECULATION} is not JSON.", remedy, "mangled-value")
            return None
        config = {key.replace("-", "_"): value for key, value in config.items() if value is not None}
        for key, (flag, value) in parts.items():
            if not self._release.flag(f"--{flag}"):
                message = f"vLLM {self._release.version} has no flag --{flag}."
                self._gaps.report(flags.places[flag], message, f"Set {key} in --{SPECULATION}.", "unknown-flag")
            elif key in config:
                message = f"--{flag} repeats {key} of --{SPECULATION}, and vLLM refuses that."
                severity: Severity = "warning" if self._gaps.hides("flags") else "error"
                self._gaps.report(flags.places[flag], message, "Keep one of them.", "flag-conflict", severity)
            config[key] = size_of(value) or value if isinstance(value, str) else value
        for key, value in list(config.items()):
            route = route_of_key(key)
            if stand_in_of(value):
                self._gaps.hide_value(route, self._places.get(route, place), key, value)
            elif key == "model" and not is_model_name(value) and value != "[ngram]":
                self._gaps.hide(
                    route, self._places.get(route, place), "the drafter, which is neither a hub id nor a full path"
                )
            else:
                continue
            if key == "method":
                return None
            config[key] = _UNSEEN_OPTIONS.get(key)
        return {key: value for key, value in config.items() if value is not None}
