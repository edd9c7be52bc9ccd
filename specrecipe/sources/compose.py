"""The services of a Compose file."""

import re
from collections.abc import Iterator
from typing import Any

from specrecipe.recipe.source import Location, MappingNode, Scalar, SequenceNode, value_at
from specrecipe.sources.allowance import Allowance
from specrecipe.sources.commands import Scope, in_container, within_limit
from specrecipe.sources.containers import Container
from specrecipe.sources.invocation import Invocation, Unseen, opaque, unresolved
from specrecipe.sources.manifests.nodes import mapping, mappings
from specrecipe.sources.places import first_line
from specrecipe.sources.splitting import split_words

_REFERENCE = re.compile(r"\$\$|\$\{(\w+)(?:(:?[-?+])([^}]{0,2000}))?\}|\$([A-Za-z_]\w*)")
_OPTIONS = {
    "devices": "--device",
    "env_file": "--env-file",
    "gpus": "--gpus",
    "ipc": "--ipc",
    "runtime": "--runtime",
    "shm_size": "--shm-size",
    "tmpfs": "--tmpfs",
    "volumes": "--volume",
    "volumes_from": "--volumes-from",
}
_READ = ("image", "entrypoint", "command", "environment")


def from_compose(root: MappingNode, allowance: Allowance) -> list[Invocation]:
    found: list[Invocation] = []
    services = mapping(root, "services")
    for name, service in services.items():
        if isinstance(service, MappingNode):
            found = within_limit([*found, *_servers(name, service, first_line(services.places[name]), allowance)])
    return found


def _servers(name: str, service: MappingNode, start: Location, allowance: Allowance) -> list[Invocation]:
    container = _container(service, start)
    scope = Scope(container.env, allowance, container.mounts)
    found = in_container(container.image, container.entrypoint, container.arguments, scope)
    if not found and "vllm" in (container.image or "") and any("kfd" in one for one in container.values("--device")):
        return [opaque(start, f"the command that the service {name} runs", "Write the vLLM command in this file.")]
    for invocation in found:
        invocation.name = name
        invocation.places["name",] = start
        container.describe(invocation)
        if container.is_partial:
            what = "the settings that this service inherits from another service or file"
            invocation.unseen.append(Unseen(start, what, "Pipe in `docker compose config`.", "variables"))
    return found


def _container(service: MappingNode, start: Location) -> Container:
    container = Container(start, is_compose=True, env=dict(_environment(service)))
    if isinstance(service.get("image"), Scalar):
        container.image = _interpolated(service["image"], service.places["image"])
    container.entrypoint, container.arguments = _words(service.get("entrypoint")), _words(service.get("command"))
    if not container.entrypoint and service.get("entrypoint") is not None:
        container.entrypoint = [Scalar.at(service.places["entrypoint"], "env")]
    container.options = {option: list(_values(service, key)) for key, option in _OPTIONS.items() if service.get(key)}
    if service.get("privileged") == "true":
        container.options["--privileged"] = [service["privileged"]]
    for device in mappings(service, "deploy", "resources", "reservations", "devices"):
        container.options.setdefault("--device", []).append(Scalar.at(first_line(device.place), str(device)))
    container.left_out = [key for key in service if key not in _READ]
    container.is_partial = "extends" in service or not (container.image or "build" in service)
    return container


def _values(service: MappingNode, key: str) -> Iterator[Scalar]:
    value = service[key]
    for item in value if isinstance(value, list) else [value]:
        # The long syntax of a volume or a device.
        text = f"{value_at(item, ('source',))}:{item.get('target')}" if isinstance(item, dict) else item
        yield _interpolated(text, first_line(service.places[key]))


def _interpolated(text: Any, place: Location) -> Scalar:
    """Compose takes variables from the caller's shell and from .env. Neither is read here, so defaults are used."""

    def value(match: re.Match[str]) -> str:
        if match[0] == "$$":
            return "$"
        return match[3] if (match[2] or "").endswith("-") else unresolved(f"${match[1] or match[4]}")

    return Scalar.at(place, _REFERENCE.sub(value, str(text)))


def _environment(service: MappingNode) -> Iterator[tuple[str, Scalar]]:
    given: Any = service.get("environment")
    for key, place in getattr(given, "places", {}).items():
        name, equals, text = str(given[key]).partition("=") if isinstance(given, list) else (key, "=", given[key])
        yield name, _interpolated(text if equals and text is not None else f"${{{name}}}", place)


def _words(value: Any) -> list[Scalar]:
    """Text is split as a shell splits it, though no shell runs."""
    if isinstance(value, SequenceNode):
        return [_interpolated(word, value.places[index]) for index, word in enumerate(value)]
    return split_words(_interpolated(value, value.place)) if isinstance(value, Scalar) else []
