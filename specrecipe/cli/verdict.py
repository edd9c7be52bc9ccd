"""A smoke result on standard output."""

import sys

from specrecipe.base.result import Result
from specrecipe.base.summary import figure_rows, full_text, headline, remarks

_STYLES = {"pass": "green", "fail": "bold red", "undecided": "bold yellow", "warn": "yellow", "skip": "dim"}


def print_verdict(result: Result) -> None:
    if result.log_tail:
        print(f"The end of the server's log:\n{result.log_tail}\n", file=sys.stderr)
    if not sys.stdout.isatty():
        print(full_text(result))
        return
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    console = Console(markup=False, highlight=False, emoji=False)
    if result.levels:
        header, *rows = figure_rows(result.levels)
        figures = Table(*header, box=box.SIMPLE_HEAD, pad_edge=False)
        for row in rows:
            figures.add_row(*row)
        console.print(figures, *remarks(result), sep="\n")
    checks = Table("", "Check", "Finding", box=box.SIMPLE_HEAD, pad_edge=False)
    for check in result.checks:
        finding = Text.assemble(check.message, (f"\n{check.remedy}" if check.remedy else "", "bold"))
        checks.add_row(Text(check.status, _STYLES[check.status]), check.title, finding)
    console.print(checks, Text(headline(result), _STYLES.get(result.verdict, "bold yellow")))
