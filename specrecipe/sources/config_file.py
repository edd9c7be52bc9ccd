"""A vLLM --config file: by itself, beside a script, or mounted into a container."""

import json
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any

from specrecipe.recipe.reader import parse, read_source
from specrecipe.recipe.source import Location, MappingNode, Problem, RecipeError, Scalar, Source
from specrecipe.recipe.values import json_value, literal_boolean
from specrecipe.sources.invocation import Invocation, Mounts, Unseen, is_unresolved
from specrecipe.sources.places import Finder
from specrecipe.sources.words import Given


def given_in_config(config: MappingNode, invocation: Invocation) -> Iterator[Given]:
    for key, value in config.items():
        if (switch := literal_boolean(value)) is not None:
            if not switch and "_" in key:
                message = "vLLM drops a key that is false and written with underscores, so its default applies."
                remedy = f"Write {key.replace('_', '-')}."
                invocation.traps.append(Problem(config.places[key], message, remedy, "dropped-key", "warning"))
            yield Given(key, switch, config.places[key])
        elif value != []:
            words = tuple(map(_word, value if isinstance(value, list) else [value]))
            yield Given(key, words if len(words) > 1 else words[0], config.places[key])


def _word(value: Any) -> str:
    return json.dumps(json_value(value), ensure_ascii=False) if isinstance(value, dict | list) else str(value)


def config_named(name: str, flag: Location, invocation: Invocation, folder: Path) -> MappingNode | None:
    """Returns None if the file is missing or invalid, and records the reason on the invocation."""
    file = None if is_unresolved(name) else _file(name, invocation.mounts, folder)
    if file is None:
        remedy = (
            "Add its ConfigMap to the input."
            if invocation.workload
            else "Put the file at that path, or use it as the input."
        )
        invocation.unseen.append(Unseen(flag, "the flags in this --config file", remedy, "flags", stops_import=True))
        return None
    try:
        source = read_source(file) if isinstance(file, Path) else Source(flag.file, file)
        documents = parse(source)
    except RecipeError as error:
        invocation.faults += (one._replace(location=_outside(one.location, file)) for one in error.problems)
        return None
    if len(documents) != 1 or not isinstance(config := documents[0].root, MappingNode):
        message, remedy = f"{name} is not one mapping of flags.", "Write lines such as 'max-model-len: 8192'."
        invocation.faults.append(Problem(flag, message, remedy, "yaml-syntax"))
        return None
    config.places = {key: _outside(place, file) for key, place in config.places.items()}
    for one in documents[0].problems:
        message = "This key appears twice, and the last one counts."
        invocation.traps.append(Problem(_outside(one.location, file), message, one.remedy, one.rule, "warning"))
    return config


def _file(name: str, mounts: Mounts, folder: Path) -> Scalar | Path | None:
    path = PurePosixPath(name)
    for inside in (path, *path.parents):
        if isinstance(mounted := mounts.get(str(inside)), Path):
            name = str(mounted / path.relative_to(inside))
        if mounted is not None:
            break
    if isinstance(mounted, Scalar):
        return mounted
    try:
        return folder / name if (folder / name).is_file() else None
    except OSError:
        return None


def _outside(place: Location, file: Scalar | Path) -> Location:
    """Convert a position inside a ConfigMap value to a position in the manifest file."""
    return place if isinstance(file, Path) else Finder(file).place(place.start, place.end)
