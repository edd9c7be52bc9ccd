"""The rule reference, as text for a terminal and as paragraphs for the Markdown page."""

import textwrap
from collections.abc import Iterable

from specrecipe.lint.rule import Rule

_WIDTH = 100
_BY_RELEASE = "Its errors become warnings if the image is custom, or if lint has no data for the vLLM release."


def listing(rules: Iterable[Rule]) -> str:
    rules = list(rules)
    width = max(len(rule.name) for rule in rules)
    return "".join(f"{rule.name:<{width}}  {rule.severity:<7}  {rule.summary}\n" for rule in rules)


def paragraphs(rule: Rule) -> list[str]:
    texts = [*rule.why.split("\n\n"), _BY_RELEASE * rule.by_release, rule.source and f"Source: {rule.source}."]
    return [" ".join(text.split()) for text in texts if text]


def explanation(rule: Rule) -> str:
    texts = [f"{rule.name} ({rule.severity}): {rule.summary}", *paragraphs(rule)]
    wrapped = [textwrap.fill(text, _WIDTH, break_long_words=False, break_on_hyphens=False) for text in texts]
    if rule.check:
        wrapped.append(f"To suppress it, write on or above the line:\n  # specrecipe: ignore[{rule.name}] REASON")
    return "\n\n".join(wrapped) + "\n"
