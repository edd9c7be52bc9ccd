"""The words after `vllm serve` as flags with their values, and the quoting mistakes that break them."""

import re
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from specrecipe.facts.flags import json_of
from specrecipe.facts.releases import Release, Setting
from specrecipe.recipe.sections.vllm import ArgumentValue
from specrecipe.recipe.source import Location, Problem, Scalar
from specrecipe.recipe.values import as_boolean
from specrecipe.sources.invocation import UNRESOLVED, Invocation, Unseen, first_stand_in
from specrecipe.sources.places import Finder

_FLAG = re.compile(r"--?[A-Za-z][\w.+-]*(=.*)?", re.DOTALL)
_FLAG_AND_VALUE = re.compile(r"(--?[A-Za-z][\w.+-]*)\s+(\S.*?)\s*", re.DOTALL)
_SHORT_WITH_VALUE = re.compile(r"^-O=?(?=\d$)")
_UNKNOWN = Setting("", many=True, value_optional=True)
_NEAR_LINES = 2


class Given(NamedTuple):
    flag: str
    value: ArgumentValue
    place: Location


def given_in_words(invocation: Invocation, release: Release) -> Iterator[Given]:
    """Yields the intended flags where the intent is clear, and records each mistake on the invocation."""
    rest = deque(part for word in invocation.words for part in _apart(word, invocation))
    previous, model = "the model", None
    names_model = any(word.partition("=")[0] in ("--model", "--config") for word in rest)
    while rest:
        word = rest.popleft()
        if _FLAG.fullmatch(word):
            given = _flag(word, rest, release, invocation)
            if given and given.flag == "--model" and model is not None:
                message = "The model is named twice, by --model and by the first word, and vLLM refuses that."
                invocation.traps.append(Problem(given.place, message, "Keep one of them.", "broken-command"))
            yield from filter(None, [given])
            previous = word.partition("=")[0]
        elif model is None and (previous == "the model" or _may_be_the_model(word, names_model)):
            model = word
            yield Given("--model", str(word), word.place)
        else:
            _stray(word, previous, rest, invocation)


def _may_be_the_model(word: Scalar, is_named: bool) -> bool:
    return not is_named and as_boolean(word) is None


def _apart(word: Scalar, invocation: Invocation) -> list[Scalar]:
    if not (match := _FLAG_AND_VALUE.fullmatch(word)):
        return [word]
    message = f"{match[1]} and its value are one word here, which vLLM refuses."
    invocation.traps.append(
        Problem(word.place, message, "Make them two words, or join them with '='.", "broken-command")
    )
    return [Finder(word).part(*match.span(group)) for group in (1, 2)]


def _stray(word: Scalar, previous: str, rest: deque[Scalar], invocation: Invocation) -> None:
    if stand_in := first_stand_in(word):
        what = f"the flags that {stand_in} stands for"
        invocation.unseen.append(Unseen(word.place, what, "Write them here.", "flags", stops_import=True))
        return
    remedy = "Quote a value that holds spaces, and end each continued line with a backslash."
    if as_boolean(word) is not None and previous.startswith("--"):
        remedy = f"A switch takes no value: write {previous} alone, or --no-{previous[2:]}."
    elif not word.strip():
        remedy = "Remove it: an empty word is an argument too."
    fault = Problem(word.place, f"A word after {previous} belongs to no flag.", remedy, "broken-command")
    invocation.faults.append(fault)
    while rest and not _FLAG.fullmatch(rest[0]):
        rest.popleft()


def _flag(word: Scalar, rest: deque[Scalar], release: Release, invocation: Invocation) -> Given | None:
    flag, equals, attached = _SHORT_WITH_VALUE.sub("--optimization-level=", word).partition("=")
    setting = Setting(flag) if "." in flag else release.flag(release.in_full(flag)) or _UNKNOWN
    values = [Scalar.at(word.place, attached)] if equals else _values(flag, setting, rest)
    if not (values or setting.is_boolean or setting.value_optional):
        remedy = "Give it a value, and end each continued line with a backslash."
        invocation.faults.append(Problem(word.place, f"{flag} has no value.", remedy, "broken-command"))
        return None
    place = _place(word, values, is_known=setting is not _UNKNOWN)
    if equals and (complaint := _against_equals(flag, attached, setting)):
        invocation.traps.append(Problem(place, *complaint, "broken-command"))
    if values and setting.takes_json:
        values[0] = _as_json_was_meant(flag, values[0], rest, place, invocation)
    return Given(flag, tuple(map(str, values)) if len(values) > 1 else str(values[0]) if values else True, place)


def _values(flag: str, setting: Setting, rest: deque[Scalar]) -> list[Scalar]:
    """A dotted flag takes the next word, whatever it looks like."""
    if "." in flag and rest:
        return [rest.popleft()]
    values: list[Scalar] = []
    while rest and not setting.is_boolean and not _FLAG.fullmatch(rest[0]) and (setting.many or not values):
        if values and setting is _UNKNOWN and UNRESOLVED.fullmatch(rest[0]):
            break
        values.append(rest.popleft())
    return values


def _place(flag: Scalar, values: list[Scalar], *, is_known: bool) -> Location:
    """A value from a variable points at the assignment, because that is where it must be fixed."""
    own = flag.place
    if not values:
        return own
    value = values[0].place
    if value.source is own.source and value.start >= own.start and value.line - own.line <= _NEAR_LINES:
        return own.through(values[-1].place)
    return value if is_known else own


def _against_equals(flag: str, value: str, setting: Setting) -> tuple[str, str] | None:
    if flag == "--config":
        return "vLLM never reads a file that is joined to --config with '='.", "Pass the file name as a separate word."
    if setting.is_boolean and as_boolean(value) is not None:
        return f"{flag} is a switch, and vLLM refuses a value for it.", f"Write {flag} alone, or --no-{flag[2:]}."
    return None


def _as_json_was_meant(
    flag: str, value: Scalar, rest: deque[Scalar], place: Location, invocation: Invocation
) -> Scalar:
    if value.lstrip("'\"").startswith("{") and value.count("{") > value.count("}") and not UNRESOLVED.search(value):
        pieces = [value]
        while rest and not _FLAG.fullmatch(rest[0]):
            pieces.append(rest.popleft())
        value = Scalar.at(value.place, " ".join(pieces))
        if len(pieces) > 1 and isinstance(json_of(value), dict):
            message = f"The JSON for {flag} reaches vLLM as {len(pieces)} words."
            invocation.traps.append(Problem(place, message, "Quote it, so that it is one word.", "mangled-value"))
    if re.fullmatch(r"""(['"])\s*\{.*\}\s*\1""", value, re.DOTALL):
        message = f"The quotes around the JSON for {flag} reach vLLM, since no shell removes them."
        invocation.traps.append(Problem(place, message, "Remove that pair of quotes.", "mangled-value"))
        return Scalar.at(value.place, value[1:-1])
    return value
