"""A workload: prompts in a fixed, mixed order, so that any first few are a fair sample."""

import gzip
import hashlib
import io
import json
import zlib
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

from .defaults import BUILT_IN_WORKLOADS
from .errors import InputError
from .secrets import has_secret
from .sizes import MAX_ROWS, MAX_WORKLOAD_BYTES
from .workload_formats import rows_of
from .workload_notes import Notes, counted
from .workload_rows import FORMS, REQUEST_FIELDS, request_of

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
    summary: str
    notes: list[str]
    reading: int  # the oldest version of the reader that gives these prompts

    @cached_property
    def digest(self) -> str:
        """The same for the same prompts, whatever the file's format or order."""
        return _digest("".join(prompt.id for prompt in self.prompts))


def load_workload(source: str | Path) -> Workload:
    """Read a built-in workload by its name, or a file. Repeated prompts count once."""
    path = Path(__file__).parent / "prompts" / f"{source}.txt" if source in BUILT_IN_WORKLOADS else source
    return parse_workload(_read(Path(path)), Path(path).name)


def parse_workload(data: bytes, name: str) -> Workload:
    notes, repeats = Notes(), 0
    prompts: dict[str, Prompt] = {}
    rows = list(islice(rows_of(_unpacked(data, name), name, notes), MAX_ROWS + 1))
    if len(rows) > MAX_ROWS:
        raise InputError(f"{name} has more than {MAX_ROWS:,} rows.", _SAMPLE_IT)
    for where, row in rows:
        if not (request := request_of(row, where, notes)):
            continue
        messages, fields = request
        if secret := [key for key, value in fields.items() if key not in REQUEST_FIELDS and has_secret(key, value)]:
            notes.add(where, "fields that hold a secret are left out: {}", *secret)
            notes.reading = 2
        prompt = Prompt(messages, {key: value for key, value in fields.items() if key not in secret}, where)
        try:
            repeats += prompts.setdefault(prompt.id, prompt) is not prompt
        except ValueError:
            raise InputError(f"{where} holds NaN or Infinity.", "Write null for a missing value.") from None
    said = notes.sentences()
    if not prompts:
        raise InputError(" ".join([f"{name} holds no prompts.", *said]), FORMS)
    first, *others = prompts.values()
    if len(rows) > 1 and all(each.messages == first.messages for each in others):
        said.append(f"The {len(rows):,} rows of {name} hold one distinct prompt, so the intervals will be too narrow.")
    summary = f"Read {counted(len(prompts), 'distinct prompt')} from {name}"
    summary += f", not counting {counted(repeats, 'repeat')}." if repeats else "."
    return Workload([prompts[key] for key in sorted(prompts)], summary, said, notes.reading)


def _unpacked(data: bytes, name: str) -> bytes:
    if data.startswith(b"\x1f\x8b"):
        try:
            data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(MAX_WORKLOAD_BYTES + 1)
        except (OSError, EOFError, zlib.error):
            raise InputError(f"{name} is a damaged gzip file.", "Download or compress it again.") from None
        if len(data) > MAX_WORKLOAD_BYTES:
            raise InputError(f"{name} is larger than {MAX_WORKLOAD_BYTES >> 20} MiB once unpacked.", _SAMPLE_IT)
    return data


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
        raise InputError(f"The workload {path} is larger than {MAX_WORKLOAD_BYTES >> 20} MiB.", _SAMPLE_IT)
    return data


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]
