"""A Plan as shell text: the bare command, its Docker form, and serve.sh."""

import shlex
from collections.abc import Iterable
from pathlib import Path

from specrecipe.plan import Plan
from specrecipe.recipe.values import rebase
from specrecipe.templating import render_template

_CONTINUED = " \\\n  "
_ROCM_ACCESS = (
    "--device /dev/kfd --device /dev/dri --group-add video",
    "--cap-add SYS_PTRACE --security-opt seccomp=unconfined",
)
_RANK = '--node-rank "${NODE_RANK:?}" --master-addr "${MASTER_ADDR:?}"'


def command(plan: Plan) -> str:
    variables = [f"{name}={shlex.quote(value)}" for name, value in plan.env.items()]
    return _CONTINUED.join([*variables, *_serve_lines(plan, "vllm serve")])


def docker_command(plan: Plan) -> str:
    spans_nodes = plan.hardware.nodes > 1
    lines = [
        "docker run --rm --ipc host " + ("--network host" if spans_nodes else "--publish 127.0.0.1:8000:8000"),
        *(_ROCM_ACCESS if plan.gpus_per_node else ()),
        '--volume "$HOME/.cache/huggingface:/root/.cache/huggingface"',
        *_folder_mounts(plan.folders),
        "--env HF_TOKEN --env VLLM_API_KEY",
        *(f"--env {shlex.quote(f'{name}={value}')}" for name, value in plan.env.items()),
        f"--entrypoint vllm {shlex.quote(plan.image)}",
        *_serve_lines(plan, "serve"),
        *([f"--host 127.0.0.1 {_RANK}"] if spans_nodes else []),
    ]
    return _CONTINUED.join(lines)


def serve_script(plan: Plan, folder: Path) -> str:
    """For a script that lies in `folder`. It changes directory only where a checkpoint's path is relative."""
    has_relative_folder = any(not path.startswith("/") for path in plan.folders)
    # Through env(1), since the shell keeps names such as UID and PWD for itself.
    variables = [shlex.quote(f"{name}={value}") for name, value in plan.env.items()]
    spans_nodes = plan.hardware.nodes > 1
    lines = [*(["env", *variables] if variables else []), *_serve_lines(plan, "vllm serve")]
    return render_template(
        "serve.sh.j2",
        workdir=rebase(".", plan.workdir, folder) if has_relative_folder else None,
        spans_nodes=spans_nodes,
        command=_CONTINUED.join([*lines, *([_RANK] if spans_nodes else [])]),
    )


def _serve_lines(plan: Plan, program: str) -> list[str]:
    return [f"{program} {shlex.quote(plan.model)}", *map(shlex.join, plan.flags)]


def _folder_mounts(folders: list[str]) -> Iterable[str]:
    """Each folder appears in the container at the path that it has outside."""
    for folder in folders:
        path = shlex.quote(folder) if folder.startswith("/") else f'"$PWD"/{shlex.quote(folder)}'
        yield f"--volume {path}:{path}:ro"
    if any(not folder.startswith("/") for folder in folders):
        yield '--workdir "$PWD"'
