"""diff beside lint on the same 200 recipes, in one run: python -m benchmarks.diff_speed"""

import subprocess
import tempfile
from pathlib import Path

from benchmarks.lint_speed import alternating, write_corpus

RECIPES = 200
SITES = {
    "none changed": "kubernetes: {namespace: inference, replicas: 2, monitoring: true}",
    "all changed": "kubernetes: {namespace: inference, replicas: 3, monitoring: true}\nvllm: {env: {ZONE: a}}",
}


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_corpus(folder / "recipes", RECIPES)
        (folder / "site.yaml").write_text(SITES["none changed"])
        author = ["-c", "user.name=benchmark", "-c", "user.email=benchmark@example.com"]
        for words in (["init", "-q"], ["add", "."], [*author, "commit", "-qm", "Start"]):
            subprocess.run(["git", *words], cwd=folder, check=True)
        for label, site in SITES.items():
            (folder / "site.yaml").write_text(site)
            commands = [["specrecipe", command, "recipes", "--site", "site.yaml"] for command in ("diff", "lint")]
            diff, lint = alternating(commands, 7, folder)
            print(
                f"{label}: {diff.seconds:.2f} s, {diff.megabytes:.0f} MB; {diff.seconds / lint.seconds:.2f} times lint"
            )


if __name__ == "__main__":
    main()
