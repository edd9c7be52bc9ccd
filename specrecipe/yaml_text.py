"""Writing YAML, quoted so that YAML 1.1 readers (Kubernetes) and YAML 1.2 readers see the same values."""

import io
import re
from collections.abc import Iterable
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.representer import SafeRepresenter

_NEVER_A_NUMBER = re.compile(r"(--|\.{0,2}/)?[A-Za-z_][\w./:@=+ -]*|\d+(\.\d+){2}|\d+[KMGT]i|\d+[smh]", re.ASCII)
_KEYWORDS = {"y", "n", "yes", "no", "on", "off", "true", "false", "null"}
_UNSAFE_IN_A_BLOCK = re.compile("[\x85\u2028\u2029\ufeff]|\\A\\s|\n\n\\Z")


class _Representer(SafeRepresenter):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_text(self, text: str) -> Any:
        return self.represent_scalar("tag:yaml.org,2002:str", text, style=_style(text))


_Representer.add_representer(str, _Representer.represent_text)


def _style(text: str) -> str | None:
    if _NEVER_A_NUMBER.fullmatch(text) and text.lower() not in _KEYWORDS and not text.startswith("_"):
        return None
    if "\n" in text and not _UNSAFE_IN_A_BLOCK.search(text):
        return "|"
    return "'" if '"' in text and text.isprintable() else '"'


def yaml_text(documents: Iterable[object]) -> str:
    return _dumped(documents, flow=False)


def flow_scalar(value: object) -> str:
    """One value, quoted so that it is valid anywhere in a line, even between brackets."""
    return _dumped([[value]], flow=True).strip()[1:-1]


def _dumped(documents: Iterable[object], flow: bool) -> str:
    yaml = YAML(typ="safe")
    yaml.Representer = _Representer
    yaml.default_flow_style = flow
    yaml.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    yaml.width = 2**30
    stream = io.StringIO()
    yaml.dump_all(documents, stream)
    return stream.getvalue()
