"""A report for the terminal."""

import io

from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from specrecipe.report.comparison import Comparison
from specrecipe.report.document import Chapter, Table
from specrecipe.report.names import printable
from specrecipe.report.observed import whole_document

_WIDTH_OF_A_FILE = 200


def as_text(comparison: Comparison, *, width: int | None = None, colour: bool = False) -> str:
    """The recommendation comes last, where it is still on the screen."""
    stream = io.StringIO()
    console = Console(
        file=stream, width=width or _WIDTH_OF_A_FILE, force_terminal=colour, markup=False, highlight=False, emoji=False
    )
    document = whole_document(comparison)
    console.print(Text(printable(document.title), "bold"), printable(document.subtitle), sep="\n")
    for section in sorted(document.sections, key=lambda section: bool(section.lead)):
        _print_section(console, section)
    return "".join(f"{line.rstrip()}\n" for line in stream.getvalue().splitlines())


def _print_section(console: Console, section: Chapter) -> None:
    console.print(Text(f"\n{printable(section.heading)}", "bold"))
    if section.lead:
        console.print(Text(printable(section.lead), "bold green"))
    for text in section.paragraphs:
        console.print(printable(text))
    if section.table:
        console.print(_table(section.table))
    for bullet in section.bullets:
        console.print(f"- {printable(bullet)}")
    if section.code:
        console.print("", *map(printable, section.code.split("\n")), sep="\n", soft_wrap=True)


def _table(table: Table) -> RichTable:
    shown = RichTable(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    for name in table.header:
        shown.add_column(name, overflow="fold")
    for index, (name, *figures) in enumerate(table.rows):
        marked = index in table.marked
        shown.add_row(printable(name) + " *" * marked, *map(printable, figures), style="green" if marked else None)
    return shown
