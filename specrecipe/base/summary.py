"""A result in plain text: in full for a log, in short for a termination message."""

from collections.abc import Iterator

from .intervals import Estimate
from .result import Level, Result

HEADLINES = {
    "pass": "PASSED",
    "fail": "FAILED",
    "undecided": "NO VERDICT",
    "interrupted": "INTERRUPTED",
}
FIGURES = {
    "tokens_per_second": "Output tokens/s",
    "baseline_tokens_per_second": "Without speculation",
    "speedup": "Speedup",
    "accepted_length": "Accepted length",
    "acceptance_rate": "Acceptance rate",
    "time_to_first_token_ms": "Time to first token, ms",
    "time_per_token_ms": "Time per token, ms",
}
_HEADLINE_FIGURES = ("tokens_per_second", "speedup", "accepted_length")
TERMINATION_BYTES = 4096


def show(figure: Estimate) -> str:
    digits = 0 if figure.value >= 100 else 1 if figure.value >= 10 else 2
    return f"{figure.value:.{digits}f} ({figure.low:.{digits}f} to {figure.high:.{digits}f})"


def headline(result: Result) -> str:
    problems, unjudged = (
        ", ".join(dict.fromkeys(c.name for c in checks)) for checks in (result.problems, result.unjudged)
    )
    details = "; ".join(filter(None, (problems, unjudged and f"not judged: {unjudged}")))
    return f"{HEADLINES[result.verdict]}: {result.deployment.name}" + (f" ({details})" if details else "")


def figure_rows(levels: list[Level]) -> list[list[str]]:
    """A header, then a row for each figure that any level has; a column for each level."""
    rows = [["Concurrency", *(str(level.concurrency) for level in levels)]]
    rows.append(["Requests", *(str(level.requests) for level in levels)])
    for name, label in FIGURES.items():
        figures: list[Estimate | None] = [getattr(level, name) for level in levels]
        if any(figures):
            rows.append([label, *(show(figure) if figure else "-" for figure in figures)])
    return rows


def remarks(result: Result) -> Iterator[str]:
    for level in result.levels:
        at = f"concurrency {level.concurrency}"
        if rates := level.acceptance_by_position[: level.proposal_length]:
            yield f"Accepted by position at {at}: " + " ".join(f"{rate:.0%}" for rate in rates)
        if level.other_traffic:
            mixed = ", and acceptance includes it" if level.acceptance_source == "counters" else ""
            yield f"The server had other traffic at {at}: speed is understated{mixed}."
        if level.client_bound:
            yield f"The client was the bottleneck at {at}: the server may be faster."


def full_text(result: Result) -> str:
    rows = figure_rows(result.levels) if result.levels else []
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    lines += [*remarks(result), ""]
    for check in result.checks:
        lines.append(f"{check.status:<9} {check.title}: {check.message}")
        lines += [f"{'':<9} {check.remedy}"] if check.remedy else []
    return "\n".join([*lines, "", headline(result)]).lstrip("\n")


def short_text(results: list[Result]) -> str:
    """Problems come first, since Kubernetes keeps only 4 KiB."""
    lines = []
    for result in sorted(results, key=lambda result: (result.verdict != "fail", result.verdict == "pass")):
        where = f" at {result.server.url}" if result.server and len(results) > 1 else ""
        lines.append(headline(result) + where)
        lines += [f"{c.title}: {c.message} {c.remedy}" for c in (*result.problems, *result.unjudged)]
        for level in result.levels:
            figures = ((FIGURES[name], getattr(level, name)) for name in _HEADLINE_FIGURES)
            shown = ", ".join(f"{label.lower()} {f.value:.2f}" for label, f in figures if f)
            lines.append(f"concurrency {level.concurrency}: {shown}")
    return "\n".join(lines).encode()[:TERMINATION_BYTES].decode(errors="ignore")
