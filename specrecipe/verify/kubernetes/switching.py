"""The objects of a switching trial: the usual ones, plus the switching scheduler and a pod for each pass."""

import re
from pathlib import Path

from specrecipe.recipe.sections.kubernetes_names import SERVER_CONTAINER, SMOKE_CONTAINER
from specrecipe.render.kubernetes.container import container_named, mount
from specrecipe.render.kubernetes.metadata import Object
from specrecipe.render.kubernetes.probe_container import PACKAGE
from specrecipe.render.kubernetes.scratch import ScratchObjects
from specrecipe.verify.switching import heats, scheduler, timing

_SUFFIX = "-switch"
_VOLUME, _FOLDER = "length-switch", "/opt/length-switch"
_TIMES_A_SMOKE_TEST = 3


class SwitchingObjects(ScratchObjects):
    @property
    def seconds_to_measure(self) -> int:
        return _TIMES_A_SMOKE_TEST * super().seconds_to_measure

    def supporting(self) -> list[Object]:
        return [*super().supporting(), self._object("v1", "ConfigMap", "smoke", _SUFFIX) | {"data": _sources()}]

    def timer(self, asked: heats.Pass, number: int, address: str) -> Object:
        """The probe's pod, which times this pass in place of running the smoke test."""
        pod = self.probe(address, more_code=[self.name + _SUFFIX])
        pod["metadata"]["name"] = f"{self.name}-pass{number}"
        container = container_named(pod["spec"], SMOKE_CONTAINER)
        container["command"][-1] = f"{PACKAGE}.timing"
        container["args"] = ["--url", self.url_at(address), "--pass", asked.model_dump_json()]
        return pod

    def _server(self, rank: int, node: str | None, leader_address: Object) -> Object:
        pod = super()._server(rank, node, leader_address)
        container = container_named(pod["spec"], SERVER_CONTAINER)
        volume, mounted = mount(_VOLUME, _FOLDER, {"configMap": {"name": self.name + _SUFFIX}}, readOnly=True)
        pod["spec"].setdefault("volumes", []).append(volume)
        container.setdefault("volumeMounts", []).append(mounted)
        # Kubernetes leaves $(PYTHONPATH) as it is where the pod has no such variable, which does Python no harm.
        container.setdefault("env", []).append({"name": "PYTHONPATH", "value": f"$(PYTHONPATH):{_FOLDER}"})
        return pod


def _sources() -> dict[str, str]:
    """The probe's pod gets these files in one package with `base` and `probe`. vLLM imports the scheduler by itself."""
    paths = [Path(str(module.__file__)) for module in (heats, scheduler, timing)]
    files = {
        path.name: re.sub(r"from specrecipe\.(base|probe|verify\.switching)\.", "from .", path.read_text("utf-8"))
        for path in paths
    }
    return files | {f"{scheduler.MODULE}.py": files["scheduler.py"]}
