"""A report as plain parts, which the terminal, Markdown and HTML each lay out in their own way."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Table:
    header: list[str]
    rows: list[list[str]]
    marked: frozenset[int] = frozenset()
    """The rows of the recommended setting."""

    def without_empty_columns(self) -> "Table":
        kept = [at for at in range(len(self.header)) if any(row[at] != "-" for row in self.rows)]
        return Table([self.header[at] for at in kept], [[row[at] for at in kept] for row in self.rows], self.marked)


@dataclass(frozen=True)
class Chapter:
    heading: str
    lead: str = ""
    """The one sentence to read first."""
    paragraphs: list[str] = field(default_factory=list)
    code: str = ""
    table: Table | None = None
    bullets: list[str] = field(default_factory=list)
    concurrency: int | None = None
    """Set on a level's section, to which HTML adds the charts."""


@dataclass(frozen=True)
class Document:
    title: str
    subtitle: str
    sections: list[Chapter]
