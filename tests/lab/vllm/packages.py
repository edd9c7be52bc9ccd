"""vLLM's own environment: the released wheel, beside what it needs to run without a GPU."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

VLLM_VERSION = "0.35.0"
TORCH, TORCHVISION, TRITON = "torch==2.13.0", "torchvision==0.28.0", "triton==3.9.0"
PINS = f"{TORCH} {TORCHVISION} {TRITON} {sys.implementation.cache_tag}"
INSIDE = Path(__file__).parent / "inside"


def python_of(root):
    return root / "venv" / "bin" / "python"


def run(*command, cwd=None, **variables):
    """Run an install step and return its output, which a failure shows instead."""
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"} | variables
    words = [str(word) for word in command]
    done = subprocess.run(words, cwd=cwd, env=env, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    if done.returncode:
        raise RuntimeError(f"installing the vLLM lab failed at {words}:\n{done.stdout[-4000:]}")
    return done.stdout


def install(root):
    print(f"Installing vLLM {VLLM_VERSION} in {root}", file=sys.stderr)
    python = python_of(root)
    for leftover in ("source", "judge-packages"):
        shutil.rmtree(root / leftover, ignore_errors=True)
    run(sys.executable, "-m", "venv", "--clear", root / "venv")
    # pip, unlike uv, finds a CPU build of torch wherever the machine's configuration offers one.
    run(python, "-m", "pip", "install", "--no-compile", "uv", TORCH)
    run(python, INSIDE / "fetch_source.py", VLLM_VERSION, root / "source")
    uv = (python, "-m", "uv", "pip", "install", "--python", python)
    run(*uv, "--requirements", root / "source/requirements/common.txt", TRITON)
    # The wheel's own requirements are CUDA's.
    run(*uv, "--no-deps", f"vllm=={VLLM_VERSION}")
    # Multimodal model classes import torchvision, which breaks a server beside CPU torch.
    run(*uv, "--no-deps", "--target", root / "judge-packages", TORCHVISION)
