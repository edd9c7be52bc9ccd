"""How large an input may be. Each cap lies far above real use, and keeps a broken file from stalling a run."""

from typing import Any

# Recipes, and the other files that lint and import read.
MAX_FILE_BYTES = 2**20
MAX_VALUES = 20_000
MAX_DEPTH = 32
MAX_EXTENDS_DEPTH = 16
MAX_EXPANDED_BYTES = 4 * MAX_FILE_BYTES
MAX_NESTED_SHELLS = 8
MAX_SERVERS = 100

MAX_WORKLOAD_BYTES = 64 * 2**20
MAX_ROWS = 200_000
MAX_ROW_DEPTH = 64


def depth_of(data: Any) -> int:
    depth, layer = 0, [data]
    while nested := [value for value in layer if isinstance(value, dict | list)]:
        depth += 1
        layer = [item for value in nested for item in (value.values() if isinstance(value, dict) else value)]
    return depth
