"""A workload: prompts in a fixed, mixed order, so that any first few are a fair sample."""

import hashlib
import json
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

from .defaults import BUILT_IN_WORKLOADS
from .errors import InputError
from .secrets import has_secret
from .sizes import MAX_ROWS, MAX_WORKLOAD_BYTES
from .text import decode_text
from .workload_formats import FORMS, REQUEST_FIELDS, request_of, rows_of

_SAMPLE_IT = "Take a sample of it: a few hundred prompts are plenty."


@dataclass(frozen=True)
class Prompt:
    """`fields` are the row's own request fields, such as `tools`; `where` names the row."""

    messages: list[dict[str, Any]]
    fields: dict[str, Any] = field(default_factory=dict)
    where: str = "a built-in prompt"

    @classmethod
    def asking(cls, text: str, where: str = "a built-in prompt") -> "Prompt":
        return cls([{"role": "user", "content": text}], where=where)

    @cached_property
    def id(self) -> str:
        return _digest(json.dumps([self.messages, self.fields], sort_keys=True, allow_nan=False))


@dataclass(frozen=True)
class Workload:
    prompts: list[Prompt]
    secret_fields: tuple[str, ...] = ()  # fields of its rows that were left out, since they hold a secret

    @property
    def reading(self) -> int:
        """The first way of reading that gives these prompts. Each correction to the reader adds a number."""
        return 2 if self.secret_fields else 1

    @property
    def notes(self) -> list[str]:
        fields = ", ".join(self.secret_fields)
        return [f"These fields of the workload's rows hold a secret, and are left out: {fields}."] if fields else []

    @cached_property
    def digest(self) -> str:
        """The same for the same prompts, whatever the file's format or order."""
        return _digest("".join(prompt.id for prompt in self.prompts))


def load_workload(source: str | Path) -> Workload:
    """Read a built-in workload by its name, or a file. Repeated prompts count once."""
    path = Path(__file__).parent / "prompts" / f"{source}.txt" if source in BUILT_IN_WORKLOADS else source
    return parse_workload(_read(Path(path)), Path(path).name)


def parse_workload(data: bytes, name: str) -> Workload:
    try:
        text = decode_text(data)
    except ValueError as error:
        raise InputError(f"{name} is not text: {error}.", "Save it as UTF-8.") from None
    prompts: dict[str, Prompt] = {}
    secret_fields: set[str] = set()
    rows = list(islice(rows_of(text, name), MAX_ROWS + 1))
    if len(rows) > MAX_ROWS:
        raise InputError(f"{name} has more than {MAX_ROWS:,} rows.", _SAMPLE_IT)
    for where, row in rows:
        messages, fields = request_of(row, where)
        secret = [name for name, value in fields.items() if name not in REQUEST_FIELDS and has_secret(name, value)]
        secret_fields.update(secret)
        prompt = Prompt(messages, {name: value for name, value in fields.items() if name not in secret}, where)
        try:
            prompts.setdefault(prompt.id, prompt)
        except ValueError:
            raise InputError(f"{where} holds NaN or Infinity.", "Write null for a missing value.") from None
    if not prompts:
        raise InputError(f"{name} holds no prompts.", FORMS)
    return Workload([prompts[key] for key in sorted(prompts)], tuple(sorted(secret_fields)))


def _read(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            too_large = path.stat().st_size > MAX_WORKLOAD_BYTES
            data = b"" if too_large else file.read(MAX_WORKLOAD_BYTES + 1)
    except (OSError, ValueError) as error:
        raise InputError(
            f"The workload {path} cannot be read: {getattr(error, 'strerror', error)}.",
            f"Name a file of prompts, or one of {', '.join(BUILT_IN_WORKLOADS)}.",
        ) from None
    if too_large or len(data) > MAX_WORKLOAD_BYTES:
        raise InputError(
            f"The workload {path} is larger than {MAX_WORKLOAD_BYTES >> 20} MiB.",
            _SAMPLE_IT,
        )
    return data


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]
