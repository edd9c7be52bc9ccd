"""Short names for drafters and settings."""

from collections import Counter
from collections.abc import Sequence
from itertools import groupby
from pathlib import PurePosixPath


def drafter_name(method: str, drafter: str | None) -> str:
    return f"{method} {PurePosixPath(drafter).name}".rstrip() if drafter else method


def numbered(names: Sequence[str]) -> list[str]:
    """Add a number to each name that has appeared before."""
    seen: Counter[str] = Counter()
    unique = []
    for name in names:
        seen[name] += 1
        unique.append(f"{name} ({seen[name]})" if seen[name] > 1 else name)
    return unique


def setting_name(lengths: Sequence[int]) -> str:
    """Name a setting, given its length at each load."""
    return f"schedule {'/'.join(map(str, lengths))}" if len(set(lengths)) > 1 else f"length {lengths[0]}"


def spans(numbers: Sequence[int]) -> str:
    """Write 1, 2, 3, 7 as "1-3, 7"."""
    runs = [[number for _, number in run] for _, run in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0])]
    return ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)


def printable(text: str) -> str:
    """Replace control characters, because text from a saved file must not be able to control the terminal."""
    return "".join(character if character.isprintable() else " " for character in text)
