"""The kinds of value that a recipe holds. Each accepts source text or a Python value, and has its own errors."""

import math
import os
import re
from collections.abc import Callable, Iterable
from decimal import Decimal
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationInfo, WithJsonSchema

from specrecipe.base.errors import SpecrecipeError
from specrecipe.base.secrets import redact
from specrecipe.recipe.source import Route, Scalar

_TRUE, _FALSE = ("true", "True", "TRUE"), ("false", "False", "FALSE")
_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_WHOLE = re.compile(r"([-+]?\d{1,15}(?:_\d{3})*(?:\.\d{1,9})?)([kKmMgG]?)", re.ASCII)
_SCALES = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "K": 2**10, "M": 2**20, "G": 2**30}
_JSON_NUMBER = re.compile(r"-?(0|[1-9]\d{0,30})(\.\d+)?([eE][-+]?\d{1,3})?|-?\.\d+", re.ASCII)
_BOOLEAN_KEY = re.compile(r"(enable|disable|use|skip|ignore|include|add)_.*|thinking")
_HUB_ID = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?(:[\w.-]+)?|(s3|gs|az)://\S+", re.ASCII)


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


class Invalid(SpecrecipeError, ValueError):
    """Raised by a validator. The message follows the key's name. `at` is the route to a key or item below it."""

    def __init__(self, message: str, remedy: str = "", at: Route = ()) -> None:
        super().__init__(message, remedy)
        self.at = at


def shown(value: object) -> str:
    if isinstance(value, dict):
        return "a mapping"
    if isinstance(value, list | tuple):
        return "a list"
    text = "null" if value is None else redact(str(value)[:1000])
    return repr(text if len(text) <= 60 else text[:57] + "...")


def closest(word: str, known: Iterable[str], cutoff: float = 0.7) -> str | None:
    from difflib import get_close_matches

    by_spelling = {name.lower(): name for name in known}
    matches = get_close_matches(word[:100].lower(), by_spelling, n=1, cutoff=cutoff)
    return by_spelling[matches[0]] if matches else None


def suggestion(word: str, known: Iterable[str]) -> str:
    names = list(known)
    match = closest(word, names)
    return f"Did you mean {match}?" if match else f"Choose from: {', '.join(names)}."


def text(value: object) -> str:
    if not isinstance(value, str | int | float):
        raise Invalid(f"must be text, not {shown(value)}", "Write one value, in quotes if it starts with '{' or '['.")
    if "\0" in str(value):
        raise Invalid("holds a NUL character, which cannot be passed to a program", "Remove it.")
    return str(value)


def as_boolean(value: object) -> bool | None:
    """What the value means where a boolean is expected."""
    return _BOOLEANS.get(str(value).lower())


def literal_boolean(value: object) -> bool | None:
    """Only an unquoted `true` or `false` is a boolean wherever it stands."""
    if isinstance(value, bool):
        return value
    if isinstance(value, Scalar) and not value.quoted and value in _TRUE + _FALSE:
        return value in _TRUE
    return None


def _flag(value: object) -> bool:
    if (meaning := as_boolean(value)) is None:
        raise Invalid(f"must be true or false, not {shown(value)}", "Write true or false.")
    return meaning


def whole_number(value: object, minimum: int = 1) -> int:
    match = _WHOLE.fullmatch(str(value).strip())
    number = Decimal(match[1]) * _SCALES[match[2]] if match else None
    if number is None or number != int(number):
        raise Invalid(f"must be a whole number, not {shown(value)}", "Write digits alone, such as 4.")
    if not minimum <= number < 2**53:
        raise Invalid(f"cannot be {shown(value)}", f"Write a whole number from {minimum} up.")
    return int(number)


def number(value: object) -> float:
    try:
        result = float(str(value))
    except ValueError:
        match = _WHOLE.fullmatch(str(value))
        result = float(match[1]) * _SCALES[match[2]] if match else math.nan
    if not math.isfinite(result):
        raise Invalid(f"must be a number, not {shown(value)}", "Write digits with a decimal point, such as 2.5.")
    return result


def positive_number(value: object) -> float:
    if (result := number(value)) <= 0:
        raise Invalid(f"must be above 0, not {shown(value)}", "Raise it, or leave the key out.")
    return result


def fraction(value: object) -> float:
    written = str(value)
    result = number(written[:-1]) / 100 if written.endswith("%") else number(value)
    if not 0 <= result <= 1:
        remedy = f"For {result:g}%, write {result / 100:g}." if 1 < result <= 100 else "Write a fraction, such as 0.8."
        raise Invalid(f"must be a fraction from 0 to 1, not {shown(value)}", remedy)
    return result


def json_value(value: Any, key: str = "") -> Any:
    """Source text as JSON data. There is no schema, so the key's name decides whether `yes` is a boolean."""
    if isinstance(value, dict):
        return {str(name): json_value(item, str(name)) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [json_value(item) for item in value]
    if not isinstance(value, Scalar):
        return value
    if not value.quoted:
        meaning = as_boolean(value) if _BOOLEAN_KEY.fullmatch(key) else literal_boolean(value)
        if meaning is not None:
            return meaning
        if _JSON_NUMBER.fullmatch(value) and math.isfinite(float(value)):
            return int(value) if value.lstrip("-").isdigit() else float(value)
    return str(value)


def is_folder(model: str) -> bool:
    return model.startswith(("./", "../", "/"))


def rebase(path: str, old_start: os.PathLike[str], new_start: os.PathLike[str]) -> str:
    """The same place as seen from another folder. A relative path keeps a leading `./` or `../`."""
    if path.startswith("/"):
        return path
    moved = os.path.relpath(f"{os.path.realpath(old_start)}/{path}", os.path.realpath(new_start))
    if moved in (".", ".."):
        return f"{moved}/"
    return moved if moved.startswith("../") else f"./{moved}"


def file_path(value: object, info: ValidationInfo) -> str:
    """Convert a path that is relative to the file that sets it into one relative to the recipe's folder."""
    path = text(value)
    if not path:
        raise Invalid("is empty", "Name a file, or leave the key out.")
    if not info.context:
        return path
    folder = info.context["folder"]
    return rebase(path, value.place.file.parent if isinstance(value, Scalar) else folder, folder)


def is_model_name(value: object) -> bool:
    return isinstance(value, str) and (is_folder(value) or bool(_HUB_ID.fullmatch(value)))


def _model(value: object, info: ValidationInfo) -> str:
    name = text(value)
    if is_folder(name):
        return file_path(value, info)
    if not _HUB_ID.fullmatch(name):
        remedy = "Write a hub id such as google/gemma-4-31B-it, or a folder that starts with ./, ../ or /."
        raise Invalid(f"names neither a hub model nor a folder: {shown(value)}", remedy)
    return name


def matching(pattern: str, what: str, remedy: str) -> BeforeValidator:
    """For `Annotated[str, matching(...)]`: text that matches a pattern, which `what` describes."""

    def check(value: object) -> str:
        if not re.fullmatch(pattern, text(value), re.ASCII):
            raise Invalid(f"must be {what}, not {shown(value)}", remedy)
        return str(value)

    return BeforeValidator(check)


def any_case(*choices: str) -> BeforeValidator:
    """For `Annotated[Literal[...], any_case(...)]`: one of a few words, whatever its case."""
    by_spelling = {choice.lower(): choice for choice in choices}

    def choose(value: object) -> str:
        if (choice := by_spelling.get(text(value).lower())) is None:
            raise Invalid(f"cannot be {shown(value)}", suggestion(str(value), choices))
        return choice

    return BeforeValidator(choose)


def one_or_many(value: object) -> object:
    """For `BeforeValidator` on a list: a lone value stands for a list of one."""
    return value if isinstance(value, list | tuple) else [value]


def _at_least(minimum: int) -> Callable[[object], int]:
    return lambda value: whole_number(value, minimum)


def _number_schema(kind: str, **bounds: float) -> WithJsonSchema:
    return WithJsonSchema({"type": [kind, "string"], "pattern": r"^[0-9][0-9_.]*[kKmMgG%]?$", **bounds})


Text = Annotated[str, BeforeValidator(text), WithJsonSchema({"type": ["string", "number", "boolean"]})]
Flag = Annotated[bool, BeforeValidator(_flag), WithJsonSchema({"enum": [True, False, *_BOOLEANS]})]
Count = Annotated[int, BeforeValidator(_at_least(1)), _number_schema("integer", minimum=1)]
CountOrZero = Annotated[int, BeforeValidator(_at_least(0)), _number_schema("integer", minimum=0)]
Positive = Annotated[float, BeforeValidator(positive_number), _number_schema("number", exclusiveMinimum=0)]
Rate = Annotated[float, BeforeValidator(fraction), _number_schema("number", minimum=0, maximum=1)]
JsonMapping = Annotated[dict[str, Any], BeforeValidator(lambda value: json_value(value))]
FilePath = Annotated[str, BeforeValidator(file_path)]
ModelName = Annotated[str, BeforeValidator(_model)]
Revision = Annotated[str, matching(r"\w[\w./+-]*", "a commit, tag or branch", "Copy it from the model's page.")]
