"""Extract lint's facts from released vLLM packages: `python -m scripts.vllm_facts 0.35.0 ...`.

Each wheel is unpacked and imported in the test lab's environment, on a pretended MI300X, so
the facts are what that release's own parser, configuration and registries say.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path
from typing import Any

from specrecipe.facts.attention import ATTENTION_FOLDER
from specrecipe.facts.releases import FACTS_FOLDER
from specrecipe.recipe.gpus import GPUS
from tests.lab.vllm import install
from tests.lab.vllm.scripts import ON_PRETENDED_ROCM, PRIVATE

INSIDE = Path(__file__).parent / "inside"


def wheel_of(version: str, wheels: Path) -> Path:
    pattern = f"vllm-{version}-*.whl"
    if not any(wheels.glob(pattern)):
        download = ["download", "--quiet", "--no-deps", "--only-binary", ":all:", "--dest", wheels]
        subprocess.run([sys.executable, "-m", "pip", *download, f"vllm=={version}"], check=True)
    return next(wheels.glob(pattern))


def unpack_python(wheel: Path, destination: Path) -> None:
    with zipfile.ZipFile(wheel) as archive:
        wanted = [name for name in archive.namelist() if name.endswith((".py", "/METADATA"))]
        archive.extractall(destination, wanted)


def variables_in_kernels(wheel: Path) -> set[str]:
    """The names among the strings of the compiled operators, which read them without `envs.py`."""
    with zipfile.ZipFile(wheel) as archive:
        libraries = (archive.read(name) for name in archive.namelist() if re.fullmatch(r"vllm/_C.*\.so", name))
        return {name.decode() for library in libraries for name in re.findall(rb"\0(VLLM_[A-Z0-9_]+)(?=\0)", library)}


def extract(package: Path, scratch: Path, script: str = "describe_release.py", gpu: str = "MI300X") -> dict[str, Any]:
    """The facts of the vLLM that lies in the folder `package`."""
    lab = install()
    search = [package, lab.root / "scripts" / "rocm", lab.root / "judge-packages"]
    variables = {
        "PYTHONPATH": os.pathsep.join(map(str, search)),
        "LAB_GPU": gpu,
        "VLLM_CACHE_ROOT": str(scratch),
        "VLLM_CONFIG_ROOT": str(scratch),
    }
    answer = scratch / "facts.json"
    done = subprocess.run(
        [lab.python, INSIDE / script, answer],
        env=os.environ | PRIVATE | ON_PRETENDED_ROCM | variables,
        cwd=scratch,
        capture_output=True,
        text=True,
    )
    if done.returncode:
        sys.exit(f"The vLLM in {package} could not be inspected:\n{done.stderr[-4000:]}")
    facts: dict[str, Any] = json.loads(answer.read_text())
    return facts


def attention_facts(package: Path, scratch: Path) -> dict[str, Any]:
    """The first GPU's facts. A backend that differs on another architecture has a second row, `NAME on gfx950`."""
    one_of_each = {gpu.architecture: gpu.name for gpu in GPUS.values()}
    found = {name: extract(package, scratch, "describe_attention.py", gpu) for name, gpu in one_of_each.items()}
    first = next(iter(found.values()))
    backends = dict(first["backends"])
    for architecture, other in found.items():
        assert other | {"backends": first["backends"]} == first, f"{architecture} differs in more than its backends"
        backends |= {
            f"{name} on {architecture}": row for name, row in other["backends"].items() if row != backends[name]
        }
    return first | {"backends": backends}


def one_fact_a_line(facts: dict[str, Any]) -> str:
    """JSON in which the difference between two releases reads well."""

    def compact(value: Any) -> str:
        return json.dumps(value, separators=(",", ":"), sort_keys=True)

    def section(value: Any) -> str:
        if not isinstance(value, dict) or not value:
            return compact(value)
        lines = (f"{compact(name)}:{compact(value[name])}" for name in sorted(value))
        return "{\n" + ",\n".join(lines) + "\n}"

    return "{\n" + ",\n".join(f'"{name}":{section(facts[name])}' for name in facts) + "\n}\n"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m scripts.vllm_facts", description=__doc__)
    parser.add_argument("versions", nargs="+", metavar="VERSION")
    parser.add_argument("--wheels", type=Path, help="keep the downloads in this folder")
    arguments = parser.parse_args()
    for version in arguments.versions:
        with tempfile.TemporaryDirectory() as folder:
            scratch = Path(folder)
            wheel = wheel_of(version, arguments.wheels or scratch)
            unpack_python(wheel, scratch / "package")
            facts = extract(scratch / "package", scratch)
            undeclared = variables_in_kernels(wheel) - facts["variables"].keys()
            facts["undeclared_variables"] = sorted({*facts["undeclared_variables"], *undeclared})
            (ATTENTION_FOLDER / f"{version}.json").write_text(
                one_fact_a_line(attention_facts(scratch / "package", scratch))
            )
        path = FACTS_FOLDER / f"{version}.json"
        path.write_text(one_fact_a_line(facts))
        unread = sum(traits is None for traits in facts["architectures"].values())
        print(f"{path.name}: {len(facts['flags'])} flags, {unread} model classes did not import")


if __name__ == "__main__":
    main()
