"""Typed access to a config.json, which anyone may have written."""

from typing import Any

_LARGEST = 2**40


class Config:
    """Each getter takes a key and its synonyms, and ignores values of the wrong type."""

    def __init__(self, values: Any) -> None:
        self.values: dict[str, Any] = values if isinstance(values, dict) else {}

    def __bool__(self) -> bool:
        return bool(self.values)

    def has(self, *keys: str) -> bool:
        return any(self.values.get(key) for key in keys)

    def section(self, *keys: str) -> "Config":
        return Config(self._first(dict, keys))

    def text(self, *keys: str) -> str | None:
        found: str | None = self._first(str, keys)
        return found or None

    def flag(self, *keys: str) -> bool | None:
        found: bool | None = self._first(bool, keys)
        return found

    def index(self, *keys: str) -> int | None:
        found: int | None = self._first(int, keys)
        return found if found is not None and 0 <= found < _LARGEST else None

    def count(self, *keys: str) -> int | None:
        return next((found for key in keys if (found := self.index(key))), None)

    def number(self, key: str) -> float | None:
        found = self.values.get(key)
        return float(found) if isinstance(found, int | float) and 0 < found < _LARGEST else None

    def indices(self, key: str) -> tuple[int, ...]:
        return self._all(int, key)

    def texts(self, key: str) -> tuple[str, ...]:
        return self._all(str, key)

    def sections(self, key: str) -> list["Config"]:
        return [Config(item) for item in self._all(dict, key)]

    def subsections(self) -> list["Config"]:
        return [Config(value) for value in self.values.values() if isinstance(value, dict)]

    def language_model(self) -> "Config":
        """The language model's keys, merged over those of any wrapper config around it."""
        outer = self.section("thinker_config") or self
        inner = outer.section("transformer_layer_config", "text_config", "llm_config", "language_config")
        stated = {key: value for key, value in inner.values.items() if value is not None}
        return Config(self.values | stated)

    def _first(self, kind: type, keys: tuple[str, ...]) -> Any:
        return next((self.values[key] for key in keys if type(self.values.get(key)) is kind), None)

    def _all(self, kind: type, key: str) -> tuple[Any, ...]:
        items = self._first(list, (key,)) or ()
        return tuple(items) if all(type(item) is kind for item in items) else ()
