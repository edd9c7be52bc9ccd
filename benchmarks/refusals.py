"""What a refusal past each limit costs, beside linting one sound recipe: python -m benchmarks.refusals"""

import tempfile
from pathlib import Path

from benchmarks.timing import usage_of
from specrecipe.files import bundled
from tests.support.over_limit import COMMANDS, DEPLOYMENTS, RECIPES, write_case


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        sound = min(
            usage_of("specrecipe", "lint", bundled("recipes") / "gemma4-mtp.yaml", cwd=folder) for _ in range(3)
        )
        for command, cases in (
            (["lint"], RECIPES),
            (["lint"], COMMANDS | DEPLOYMENTS),
            (["import", "--gpu", "MI300X"], COMMANDS),
        ):
            for case, files in cases.items():
                usage = usage_of("specrecipe", *command, write_case(files(), folder), cwd=folder)
                if usage.exit_code != 1:
                    raise SystemExit(f"{case} was not refused")
                cost = f"{usage.seconds:.2f} s, {usage.megabytes:.0f} MB"
                print(f"{command[0]}, {case}: {cost}; {usage.seconds / sound.seconds:.1f} times a sound recipe")


if __name__ == "__main__":
    main()
