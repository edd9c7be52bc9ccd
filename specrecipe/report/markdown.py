"""A report as GitHub's Markdown, for a pull request."""

import re
from collections.abc import Iterator

from specrecipe.report.comparison import Comparison
from specrecipe.report.document import Chapter, Document, Table
from specrecipe.report.names import printable
from specrecipe.report.observed import whole_document

# An underscore inside a word is no markup, and method names are full of them.
_MARKUP = re.compile(r"[\\`*\[\]<>|&~#$!]|(?<![^\W_])_|_(?![^\W_])|^[-+](?= )")


def as_markdown(comparison: Comparison) -> str:
    return markdown_of(whole_document(comparison))


def markdown_of(document: Document) -> str:
    blocks = [f"## {_text(document.title)}", _text(document.subtitle)]
    blocks += [block for section in document.sections for block in _blocks(section)]
    return "\n\n".join(blocks) + "\n"


def _blocks(section: Chapter) -> Iterator[str]:
    yield f"### {_text(section.heading)}"
    if section.lead:
        yield f"**{_text(section.lead)}**"
    yield from map(_text, section.paragraphs)
    if section.table:
        yield _table(section.table)
    if section.code:
        code = "\n".join(map(printable, section.code.split("\n")))
        fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", code))])
        yield f"{fence}yaml\n{code}\n{fence}"
    if section.bullets:
        yield "\n".join(f"- {_text(bullet)}" for bullet in section.bullets)


def _table(table: Table) -> str:
    rows = [list(map(_text, table.header)), ["---"] * len(table.header)]
    for index, row in enumerate(table.rows):
        rows.append([f"**{_text(cell)}**" if index in table.marked else _text(cell) for cell in row])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _text(text: str) -> str:
    """A zero-width space after @ keeps a name from notifying a GitHub user."""
    return _MARKUP.sub(r"\\\g<0>", printable(text).strip()).replace("@", "@&#8203;")
