"""The ways in which docs/how-to/monitor.md installs the dashboard, on a real API server."""

import re
import shlex
import subprocess

import pytest

from specrecipe.render.dashboard import dashboard_text
from tests.support.paths import ROOT

PAGE = (ROOT / "docs/how-to/monitor.md").read_text().partition("## Install the dashboard")[2]
(COMMANDS,) = re.findall(r"```sh\n(kubectl .*?)```", PAGE, re.DOTALL)
(KUSTOMIZATION,) = re.findall(r"```yaml\n(.*?)```", PAGE, re.DOTALL)


@pytest.mark.parametrize("script", [COMMANDS, "kubectl apply -k ."], ids=["kubectl", "kustomize"])
def test_the_page_installs_and_updates_what_the_sidecar_loads(control_plane, namespace, tmp_path, script):
    (tmp_path / "kustomization.yaml").write_text(KUSTOMIZATION.replace("monitoring", namespace))
    own = shlex.join(map(str, control_plane.kubectl_command))
    script = script.replace("monitoring", namespace).replace("kubectl ", f"{own} ")
    for text in ('{"title": "an older one"}', dashboard_text()):
        (tmp_path / "specrecipe.json").write_text(text)
        subprocess.run(["bash", "-e", "-o", "pipefail", "-c", script], cwd=tmp_path, check=True)
        watched = f"/api/v1/namespaces/{namespace}/configmaps?labelSelector=grafana_dashboard%3D1"
        assert [each["data"] for each in control_plane.request("GET", watched)["items"]] == [{"specrecipe.json": text}]
