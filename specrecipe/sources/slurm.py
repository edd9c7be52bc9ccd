"""What a Slurm job asks for, on its #SBATCH lines and in srun's options."""

import re
from itertools import pairwise

from specrecipe.recipe.gpus import GPUS
from specrecipe.recipe.source import Location, Scalar, Source
from specrecipe.sources.host import Grant, whole
from specrecipe.sources.invocation import Invocation

_DIRECTIVE = re.compile(r"^#SBATCH[ \t]+(.{1,1000}?)(?:[ \t]#.*)?$", re.MULTILINE)
_LONG_NAMES = {"-N": "--nodes", "-G": "--gpus", "-C": "--constraint", "-p": "--partition"}
_GPUS = re.compile(r"(?:^|,)(?:gres/)?gpu(?::[A-Za-z][\w.-]*)?(?::(\d{1,4}))?(?:,|$)")


def directives_in(source: Source) -> list[Scalar]:
    return [
        Scalar.at(Location(source, *word.span()), word[0].replace('"', "").replace("'", ""))
        for line in _DIRECTIVE.finditer(source.text)
        for word in re.compile(r"\S+").finditer(source.text, *line.span(1))
    ]


def take_options(invocation: Invocation, words: list[Scalar]) -> None:
    """Values that are already set are kept, because srun's options override the #SBATCH lines."""
    options, host = _options(words), invocation.host
    if not invocation.image and (image := options.get("--container-image")):
        invocation.image = Scalar.at(image.place, image.removeprefix("docker://").replace("#", "/").lstrip("./"))
    host.may_span = host.may_span or options.get("--nodes", "1") != "1"
    if host.gpus is None:
        host.gpus = _gpus(options)
    stated = " ".join(options.get(name, "") for name in ("--gres", "--gpus", "--gpus-per-node", "--constraint"))
    if len(named := [gpu for gpu in GPUS if gpu in stated.upper()]) == 1:
        invocation.gpu = invocation.gpu or named[0]


def _options(words: list[Scalar]) -> dict[str, Scalar]:
    options = {}
    for word, following in pairwise([*words, None]):
        if word and (match := re.fullmatch(r"(--[\w-]+|-[A-Za-z])=?(.*)", word, re.DOTALL)):
            value = match[2] or following or ""
            place = word.place.through(following.place) if following and not match[2] else word.place
            options[_LONG_NAMES.get(match[1], match[1])] = Scalar.at(place, value)
    return options


def _gpus(options: dict[str, Scalar]) -> Grant | None:
    if (gres := options.get("--gres")) and (match := _GPUS.search(gres)):
        return Grant(int(match[1] or 1), gres.place, "--gres")
    in_all = ("--gpus",) if options.get("--nodes", "1") == "1" else ()
    for name in ("--gpus-per-node", *in_all):
        if name in options and (count := whole(options[name].rpartition(":")[2])) is not None:
            return Grant(count, options[name].place, name)
    return None
