import shutil
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from specrecipe.base.errors import UsageError
from specrecipe.cli.options import wants_colour
from specrecipe.files import check_outputs, write_atomically
from specrecipe.report.comparison import Comparison
from specrecipe.report.loading import load_saved


class Format(StrEnum):
    text = "text"
    markdown = "markdown"
    html = "html"


_FORMAT_OF_SUFFIX = {".md": Format.markdown, ".markdown": Format.markdown, ".html": Format.html, ".htm": Format.html}


def command(
    results: Annotated[
        list[Path],
        typer.Argument(
            metavar="RESULT...",
            exists=True,
            help="Smoke results, smoke Job logs, folders from tune, or results of observe.",
        ),
    ],
    form: Annotated[Format | None, typer.Option("--format", help="Default: by the name of --out, or text.")] = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE", dir_okay=False, help="Write to a file.")] = None,
    gpu_hour_price: Annotated[
        float | None,
        typer.Option(metavar="N", help="What an hour of one GPU costs. Adds the cost of a million output tokens."),
    ] = None,
) -> None:
    """Show saved results side by side.

    Each result with speculation is also compared with the first such: the gain in accepted length and in speed.

    Examples:
      specrecipe report tuning/gemma4-mtp --out report.html
      specrecipe report off.json old-drafter.json new-drafter.json
      specrecipe report before.json after.json --format markdown
    """
    check_outputs([file for path in results for file in (path.glob("**/*.json") if path.is_dir() else [path])], [out])
    if gpu_hour_price is not None and not 0 < gpu_hour_price < 1e12:
        raise UsageError("--gpu-hour-price must be a number above 0.", "Write it without a currency, as in 2.50.")
    comparison = Comparison.of(load_saved(results))
    comparison.gpu_hour_price = gpu_hour_price
    form = form or _FORMAT_OF_SUFFIX.get(out.suffix.lower() if out else "", Format.text)
    if out:
        write_atomically(out, rendered(comparison, form))
        print(f"Wrote {out}.", file=sys.stderr)
    elif form is Format.text:
        print_report(comparison)
    else:
        sys.stdout.write(rendered(comparison, form))


def rendered(comparison: Comparison, form: Format) -> str:
    from specrecipe.report.html import as_html
    from specrecipe.report.markdown import as_markdown
    from specrecipe.report.terminal import as_text

    return {Format.text: as_text, Format.markdown: as_markdown, Format.html: as_html}[form](comparison)


def print_report(comparison: Comparison) -> None:
    from specrecipe.report.terminal import as_text

    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else None
    sys.stdout.write(as_text(comparison, width=width, colour=wants_colour(sys.stdout)))
