"""The target's responses on disk: one JSON object a line, appended as each is written."""

import contextlib
import json
from collections.abc import Iterable
from pathlib import Path

from specrecipe.base.errors import UsageError
from specrecipe.distill.response import Response


class ResponseCache:
    """A key is a digest of everything that decides a response, so a stale response is never reused."""

    def __init__(self, path: Path, wanted: Iterable[str]) -> None:
        self._path = path
        self._responses: dict[str, Response] = {}
        if path.exists():
            self._read(set(wanted))

    def __contains__(self, key: str) -> bool:
        return key in self._responses

    def __getitem__(self, key: str) -> Response:
        return self._responses[key]

    def add(self, key: str, response: Response) -> None:
        self._responses[key] = response
        line = json.dumps({"key": key, "prompt": response.prompt, "answer": response.answer}, separators=(",", ":"))
        # The break comes first, to end a line that a killed run left unfinished.
        try:
            with self._path.open("ab", buffering=0) as file:
                file.write(f"\n{line}".encode())
        except OSError as error:
            remedy = "Make room there and run again; the responses so far are kept."
            raise UsageError(f"Cannot write {self._path}: {error.strerror}.", remedy) from error

    def _read(self, wanted: set[str]) -> None:
        with self._path.open("rb") as file:
            for line in file:
                with contextlib.suppress(ValueError, KeyError, TypeError):
                    entry = json.loads(line)
                    if entry["key"] in wanted:
                        self._responses.setdefault(
                            entry["key"], Response(tuple(entry["prompt"]), tuple(entry["answer"]))
                        )
