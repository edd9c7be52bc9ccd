"""What a release promises, in a form that can be saved under tests/released and compared with later."""

import inspect
import json
import tempfile
from pathlib import Path

import typer.main
import yaml
from typer.testing import CliRunner

import specrecipe
from specrecipe.cli import app
from tests.support.paths import ROOT

RELEASED = ROOT / "tests" / "released" / "09ac8fe"
_CALLABLES = ("Finding", "SpecrecipeError", "build_plan", "lint_paths", "load_recipe")
_SMOKE_OBJECTS = ("smoke", "probe-code")

# The site file with which docs/how-to/upgrade.md keeps the first release's pods as they are.
_OLD_PROBE = {"httpGet": {"path": "/health"}}
_OLD_CONTAINER = {
    "name": "vllm",
    "readinessProbe": _OLD_PROBE | {"failureThreshold": 3},
    "livenessProbe": _OLD_PROBE,
    "env": [{"name": name, "$patch": "delete"} for name in ("AITER_JIT_DIR", "FLYDSL_RUNTIME_CACHE_DIR")],
}
AS_RELEASED = {
    "kubernetes": {
        "gate": False,
        "pod_patch": {
            "spec": {"containers": [_OLD_CONTAINER], "initContainers": [{"name": "aiter-kernels", "$patch": "delete"}]}
        },
    }
}


def contract():
    """Every promised name, as one line of text each."""
    return sorted({*_commands(), *_recipe_keys(), *_rules(), *_output_fields(), *_python_names()})


def servers_of(recipe, *options):
    """The command and the objects of a recipe, less its smoke test's, which hold our own source."""
    objects = yaml.safe_load_all(_output("render", recipe, *options, "--as", "manifests"))
    kept = [each for each in objects if each["metadata"]["labels"]["app.kubernetes.io/component"] not in _SMOKE_OBJECTS]
    return json.loads(_output("render", recipe, *options, "--as", "argv")) | {"objects": kept}


def routes_in(data, route=""):
    """The dotted route of every key, with `[]` for any item of a list."""
    if isinstance(data, list):
        return {found for item in data for found in routes_in(item, f"{route}[]")}
    items = data.items() if isinstance(data, dict) else ()
    return {found for key, value in items for found in (f"{route}.{key}", *routes_in(value, f"{route}.{key}"))}


def _output(*words):
    return CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False).stdout


def _commands():
    group = typer.main.get_command(app)
    yield from (f"flag {flag}" for parameter in group.params for flag in parameter.opts)
    for name in group.list_commands(None):
        yield f"command {name}"
        for parameter in group.get_command(None, name).params:
            for flag in parameter.opts if parameter.opts[0].startswith("-") else ():
                yield f"flag {name} {flag}" + ("" if parameter.is_flag else " VALUE")
                yield from (f"flag {name} {flag} {choice}" for choice in parameter.type_descriptor.choices or ())


def _recipe_keys():
    schema = json.loads(_output("schema"))

    def keys(part, route):
        if "$ref" in part:
            yield from keys(schema["$defs"][part["$ref"].rpartition("/")[2]], route)
        for name, inner in part.get("properties", {}).items():
            yield f"key {route}{name}"
            yield from keys(inner, f"{route}{name}.")
        yield from (f"key {route.removesuffix('.')} = {value}" for value in part.get("enum", ()))
        for inner in (*part.get("anyOf", ()), part.get("items"), part.get("additionalProperties")):
            yield from keys(inner, route) if isinstance(inner, dict) else ()

    return keys(schema, "")


def _rules():
    return (f"rule {line.split()[0]}" for line in _output("rules").splitlines())


def _output_fields():
    with tempfile.TemporaryDirectory() as folder:
        broken = Path(folder, "broken.yaml")
        broken.write_text("recipe: 1\n")
        outputs = {f"lint {form}": _output("lint", broken, "--format", form) for form in ("json", "sarif")}
    outputs["render argv"] = _output("render", ROOT / "recipes" / "smollm2-cpu.yaml", "--as", "argv")
    return (f"field {name} {route}" for name, text in outputs.items() for route in routes_in(json.loads(text)))


def _python_names():
    yield from (f"python {name}" for name in specrecipe.__all__)
    for name in _CALLABLES:
        for position, parameter in enumerate(inspect.signature(getattr(specrecipe, name)).parameters.values()):
            place = position if parameter.kind is parameter.POSITIONAL_OR_KEYWORD else parameter.kind.description
            yield f"python {name}({parameter.name}, {place})"
