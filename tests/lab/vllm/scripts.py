"""The small files around the installed packages, brought up to date on every use."""

import shlex

from tests.lab.vllm.packages import INSIDE, python_of

PRIVATE = {
    "VLLM_NO_USAGE_STATS": "1",
    "DO_NOT_TRACK": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "VLLM_HOST_IP": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo",
}
ON_CPU = {
    "VLLM_TARGET_DEVICE": "cpu",
    "TRITON_INTERPRET": "1",
    "CUDA_VISIBLE_DEVICES": "",
    "VLLM_ENABLE_V1_MULTIPROCESSING": "0",
    "VLLM_CPU_OMP_THREADS_BIND": "nobind",
    "OMP_NUM_THREADS": "1",
}
ON_PRETENDED_ROCM = {"HIP_VISIBLE_DEVICES": "", "HF_HUB_OFFLINE": "1"}


def write(root):
    # Copies, because other checkouts share the lab and this one may be gone before they are.
    scripts = root / "scripts"
    for source in INSIDE.glob("*/*.py"):
        refresh(scripts / source.relative_to(INSIDE), source.read_text())
    _wrap(root / "commands" / "vllm", root, ON_CPU, [root / "venv/bin/vllm"], first_on_path=scripts / "cpu")
    judging = ON_PRETENDED_ROCM | {"PYTHONPATH": f"{scripts / 'rocm'}:{root / 'judge-packages'}"}
    _wrap(scripts / "judge", root, judging, [python_of(root), scripts / "rocm/answer_cases.py"])


def _wrap(path, root, variables, command, first_on_path=None):
    homes = {"VLLM_CACHE_ROOT": root / "cache", "VLLM_CONFIG_ROOT": root / "config"}
    lines = [
        "#!/bin/sh",
        "unset PYTHONDONTWRITEBYTECODE",  # Compiling on every start would double its time.
        *(f"export {k}={shlex.quote(str(v))}" for k, v in (PRIVATE | homes | variables).items()),
        *(
            [f'export PYTHONPATH={shlex.quote(str(first_on_path))}"${{PYTHONPATH:+:$PYTHONPATH}}"']
            if first_on_path
            else []
        ),
        f'exec {shlex.join(map(str, command))} "$@"\n',
    ]
    refresh(path, "\n".join(lines), mode=0o755)


def refresh(path, text, mode=0o644):
    """Replace a file in one step, and only if it differs: another test may be reading it."""
    if path.exists() and path.read_text() == text:
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f"{path.name}.new")
    draft.write_text(text)
    draft.chmod(mode)
    draft.replace(path)
