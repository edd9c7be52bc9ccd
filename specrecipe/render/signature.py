"""The comment that marks the files that render wrote, which are the only ones that it may replace or remove."""

from pathlib import Path

from specrecipe.base.errors import SpecrecipeError, UsageError
from specrecipe.recipe.discovery import GENERATED


def is_script(text: str) -> bool:
    return text.startswith("#!")


def signed(name: str, text: str) -> str:
    shebang = text[: text.index("\n") + 1] if is_script(text) else ""
    return shebang + _signature(name) + text.removeprefix(shebang)


def contents_of(folder: Path) -> dict[Path, str | None]:
    """Each entry of the folder, with its text if render wrote it."""
    try:
        return {path: _own_text(path) for path in sorted(folder.iterdir())} if folder.exists() else {}
    except OSError as error:
        raise UsageError(f"Cannot read {error.filename}: {error.strerror}.", "Choose another --out.") from None


def refuse_foreign(paths: list[Path]) -> None:
    if paths:
        message = f"specrecipe did not write {', '.join(map(str, paths))}, and will not replace it."
        raise SpecrecipeError(message, "Move it away, or choose another --out. Nothing was written.")


def _signature(name: str) -> str:
    """It holds the file's name, so that a copy under another name counts as the user's own file."""
    return f"# {name} {GENERATED}. Change the recipe, then render again.\n"


def _own_text(path: Path) -> str | None:
    if path.is_symlink() or not path.is_file():
        return None
    with path.open(encoding="utf-8", errors="replace") as stream:
        head = stream.read(512)
        return head + stream.read() if _signature(path.name) in head.splitlines(keepends=True)[:2] else None
