"""Running under real torchrun. As a script, it saves the gradients of one step."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.paths import ROOT

# torchrun's store listens on every address, so it gets a network of its own, which has only the loopback.
_ONLY_LOOPBACK = ["unshare", "--map-root-user", "--net", sys.executable, "-c"]
_BRING_IT_UP = """\
import fcntl, os, socket, struct, sys
fcntl.ioctl(socket.socket(), 0x8914, struct.pack("16sH22x", b"lo", 0x41))  # SIOCSIFFLAGS: up and running
os.execvp(sys.argv[1], sys.argv[1:])
"""
TWO_RANKS = ["torchrun", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2"]


def isolated(command):
    if subprocess.run([*_ONLY_LOOPBACK, "pass"], check=False).returncode:
        pytest.skip("this machine does not let a test make a network namespace")
    return [*_ONLY_LOOPBACK, _BRING_IT_UP, *map(str, command)]


def start(command):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    env = os.environ | {"PATH": path, "PYTHONPATH": str(ROOT), "GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    return subprocess.Popen(isolated(command), env=env, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def gradients_of_a_step(ranks):
    """The responses differ in length, so a mean of each rank's means would be another number."""
    from specrecipe.distill.objectives import OBJECTIVES
    from specrecipe.distill.trainer import Trainer, Training
    from tests.support.distill_heads import HEADS, head_for, head_target
    from tests.support.distill_models import greedy_responses, lesson_of

    target, found = head_target(), {}
    responses = [greedy_responses(target, 1, length)[0] for length in (5, 9, 20)]
    for objective, method, batch in (
        ("specopd", "dspark", 3),
        ("branch-parallel", "eagle3", 3),
        ("offline", "dflash", 1),
    ):
        lesson = lesson_of(target, head_for(target, HEADS[method]), length=3)
        step = Trainer(lesson, responses, Training(OBJECTIVES[objective], 1e-3, batch, 0), ranks).find_gradients()
        found[objective] = [
            step.loss,
            step.supervised_tokens,
            [each.grad for each in lesson.drafter.weights.parameters()],
        ]
    return found


if __name__ == "__main__":
    import torch

    from specrecipe.distill.ranks import joining

    with joining(torch.device("cpu")) as own:
        torch.save(gradients_of_a_step(own), Path(sys.argv[1], f"{own.rank}.pt"))
