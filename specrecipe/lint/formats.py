"""Findings for a terminal, for GitHub's annotations, as SARIF and as JSON."""

import json
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, get_args
from urllib.parse import quote

from specrecipe import __version__
from specrecipe.base.secrets import MASK
from specrecipe.lint.finding import Finding
from specrecipe.lint.rule import all_rules
from specrecipe.recipe.source import Severity

_SEVERITIES = get_args(Severity)
_COLOURS = {"error": "1;31", "warning": "1;33", "note": "1;36"}
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")


def as_text(findings: Sequence[Finding], colour: bool = False) -> str:
    """Errors come first, so that nobody has to look for them among the notes."""
    by_severity = sorted(findings, key=lambda finding: _SEVERITIES.index(finding.severity))
    return "".join(_paragraph(finding, colour) + "\n\n" for finding in by_severity)


def _paragraph(finding: Finding, colour: bool) -> str:
    def painted(text: str) -> str:
        return f"\x1b[{_COLOURS[finding.severity]}m{text}\x1b[0m" if colour else text

    def printable(text: str) -> str:
        return _CONTROL_CHARACTERS.sub(" ", text).replace("\n", "\n    ")

    place = printable(f"{finding.file}:{finding.line}:{finding.column}")
    lines = [f"{place}: {painted(f'{finding.severity}[{finding.rule}]')} {printable(finding.message)}"]
    if finding.excerpt:
        lines.append(f"{finding.line:>5} | {printable(finding.excerpt)}")
        if width := _marked_width(finding):
            lines.append(f"      | {' ' * (finding.column - 1)}{painted('^' * width)}")
    if finding.remedy:
        lines.append(f"      = {printable(finding.remedy)}")
    return "\n".join(lines)


def _marked_width(finding: Finding) -> int:
    """How many characters to underline in the finding's first line.

    The underline stops at a masked secret, after which the columns differ from those in the file.
    """
    start, excerpt = finding.column - 1, finding.excerpt
    end = finding.end_column - 1 if finding.end_line == finding.line else len(excerpt)
    if 0 <= (mask := excerpt.find(MASK)) < end:
        end = mask + len(MASK) if mask >= start else start
    return len(excerpt[start:end])


def tally(findings: Sequence[Finding]) -> str:
    counts = Counter(finding.severity for finding in findings)
    return ", ".join(counted(counts[kind], kind) for kind in _SEVERITIES if counts[kind]) or "no findings"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def some_of(names: Sequence[str], most: int = 4) -> str:
    """As in "a, b and c", or "a, b, c and 9 others"."""
    parts = list(names) if len(names) <= most else [*names[: most - 1], f"{len(names) - most + 1:,} others"]
    return " and ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))


def as_github(findings: Sequence[Finding]) -> str:
    return "".join(map(_annotation, findings))


def _annotation(finding: Finding) -> str:
    def data(text: str) -> str:
        return text.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A")

    level = "notice" if finding.severity == "note" else finding.severity
    file = data(finding.file).replace(":", "%3A").replace(",", "%2C")
    place = f"file={file},line={finding.line},col={finding.column},endLine={finding.end_line}"
    if finding.end_line == finding.line:  # GitHub accepts endColumn only on one line, and it is inclusive
        place += f",endColumn={max(finding.end_column - 1, finding.column)}"
    return f"::{level} {place},title={finding.rule}::{data(_sentences(finding))}\n"


def _sentences(finding: Finding) -> str:
    return f"{finding.message}\n{finding.remedy}".rstrip()


def as_json(findings: Sequence[Finding]) -> str:
    return json.dumps({"findings": [asdict(finding) for finding in findings]}, indent=2) + "\n"


def as_sarif(findings: Sequence[Finding]) -> str:
    rules = [
        {
            "id": rule.name,
            "shortDescription": {"text": rule.summary},
            "help": {"text": rule.why or rule.summary},
            "defaultConfiguration": {"level": rule.severity},
        }
        for rule in all_rules().values()
    ]
    run = {
        "tool": {"driver": {"name": "specrecipe", "version": __version__, "rules": rules}},
        "columnKind": "unicodeCodePoints",
        "results": [_sarif_result(finding) for finding in findings],
    }
    return json.dumps({"version": "2.1.0", "runs": [run]}, indent=2) + "\n"


def _sarif_result(finding: Finding) -> dict[str, Any]:
    path = Path(finding.file)
    location = {
        "artifactLocation": {"uri": path.as_uri() if path.is_absolute() else quote(bytes(path))},
        "region": {
            "startLine": finding.line,
            "startColumn": finding.column,
            "endLine": finding.end_line,
            "endColumn": finding.end_column,
        },
    }
    return {
        "ruleId": finding.rule,
        "level": finding.severity,
        "message": {"text": _sentences(finding)},
        "locations": [{"physicalLocation": location}],
    }


FOR_MACHINES: dict[str, Callable[[Sequence[Finding]], str]] = {"github": as_github, "json": as_json, "sarif": as_sarif}
