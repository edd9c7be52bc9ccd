"""Every command of the tutorial, as it is written, with the lab for its cluster and a scripted vLLM in the pods."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

from tests.support.cluster import empty_namespace
from tests.support.manual import blocks_of
from tests.support.paths import ROOT


def test_the_tutorial_works_as_it_says(control_plane, start_node, cleanup, tmp_path):
    start_node(gpus=2, acceptance=0.92)
    cleanup.callback(empty_namespace, control_plane, "tutorial")
    work, kubectl = tmp_path / "work", tmp_path / "bin/kubectl"
    work.mkdir()
    kubectl.parent.mkdir()
    kubectl.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, control_plane.kubectl_command))} "$@"\n')
    kubectl.chmod(0o755)
    env = os.environ | {"PATH": os.pathsep.join([str(kubectl.parent), str(Path(sys.executable).parent), os.defpath])}
    printed = {}

    for language, text in blocks_of(ROOT / "docs/tutorial.md"):
        if language == "yaml":
            (work / text.split()[1]).write_text(text)
        elif language == "text":
            assert text.strip() in list(printed.values())[-1]
        else:
            for command in text.splitlines():
                done = subprocess.run(
                    ["bash", "-c", command], cwd=work, env=env, capture_output=True, text=True, timeout=300, check=False
                )
                print(f"$ {command}\n{done.stdout}{done.stderr}")
                assert done.returncode == ("exits with 1" in command)
                printed.pop(command, None)
                printed[command] = done.stdout

    (pods,) = (output for command, output in printed.items() if "get pods" in command)
    assert sorted(re.findall(r"\d/2", pods)) == ["1/2", "2/2"]
