"""One recipe before or after a change, in the terms in which the two are compared."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from specrecipe.base.defaults import BUILT_IN_WORKLOADS
from specrecipe.plan import Plan
from specrecipe.plan.inputs import in_pod_only, workload_of
from specrecipe.plan.memory import estimate, serving_of
from specrecipe.recipe.leaves import Keys, Leaf, leaves
from specrecipe.recipe.patches import quantity
from specrecipe.render.kubernetes import server_files, workload_file
from specrecipe.render.kubernetes.metadata import Object
from specrecipe.render.kubernetes.server_template import revision

_DEPLOYED = {"target", "speculation", "hardware", "vllm", "kubernetes", "smoke"}
_SHORT_DIGEST = 8


class Identity(NamedTuple):
    kind: str
    namespace: str | None
    name: str

    @classmethod
    def of(cls, one: Object) -> "Identity":
        return cls(one["kind"], one["metadata"].get("namespace"), one["metadata"]["name"])

    def __str__(self) -> str:
        return f"{self.kind} {'/'.join(filter(None, (self.namespace, self.name)))}"


@dataclass(frozen=True)
class Size:
    """`most_servers` is None if the user runs their own autoscaler. Memory is None if it cannot be counted."""

    gpu: str
    gpus: int  # with the fewest servers
    gpus_per_server: int
    servers: int
    most_servers: int | None
    gpu_memory_bytes: int | None  # the least that each GPU must hold
    pod_memory_bytes: int | None


class Side:
    """Raises SpecrecipeError where a file that the recipe names cannot be read."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        files = server_files(plan)
        self.objects = {Identity.of(one): one for objects in files.values() for one in objects}
        self.workload, self.service = files[workload_file(plan)][0], files["service.yaml"][0]
        self.settings = _settings_of(plan)

    @property
    def template(self) -> Object:
        """The pod template. Any change to it makes the controller replace the pods."""
        spec = self.workload["spec"]
        template: Object = spec.get("template") or spec["leaderWorkerTemplate"]
        return template

    @property
    def serving_pod(self) -> Object:
        pod: Object = self.template.get("leaderTemplate", self.template)
        return pod

    @cached_property
    def revision(self) -> str:
        return revision(self.plan)

    @cached_property
    def size(self) -> Size:
        plan, site = self.plan, self.plan.kubernetes
        need = estimate(serving) if plan.gpu and (serving := serving_of(plan)) else None
        each = plan.hardware.world_size if plan.gpu else 0
        requests = self.serving_pod["spec"]["containers"][0].get("resources", {}).get("requests", {})
        pod_memory = quantity(str(requests.get("memory")))
        return Size(
            gpu=plan.hardware.gpu,
            gpus=each * site.fewest_replicas,
            gpus_per_server=each,
            servers=site.fewest_replicas,
            most_servers=site.keda.max if site.keda else None if site.autoscale else site.replicas,
            gpu_memory_bytes=need.needed if need and need.weights_counted else None,
            pod_memory_bytes=None if pod_memory is None else int(pod_memory),
        )


def _settings_of(plan: Plan) -> dict[Keys, Leaf]:
    """Return the resolved settings: with the lock's commits, full flag names, and digests of the named files."""
    values: dict[str, Any] = plan.recipe.model_dump(include=_DEPLOYED, warnings=False)
    values["target"] |= {"revision": plan.target.revision, "shapes_from": None}
    length = plan.speculator.length or None
    values["speculation"] |= {"revision": plan.speculator.revision, "shapes_from": None, "proposal_length": length}
    values["vllm"]["args"] = plan.args.values
    values["smoke"] |= {"workload": _workload(plan), "baseline": _baseline(plan)}
    return {leaf.keys: leaf for leaf in leaves(values) if leaf.value is not None or _is_in_a_patch(leaf.keys)}


def _is_in_a_patch(keys: Keys) -> bool:
    """In a patch, null is a real value: it removes what render writes."""
    return keys[:2] == ("kubernetes", "pod_patch") or keys[:3] == ("kubernetes", "service", "patch")


def _workload(plan: Plan) -> str:
    name = plan.smoke.workload
    if name in BUILT_IN_WORKLOADS or in_pod_only(name):
        return name
    return f"{name.rpartition('/')[2]} (prompts {workload_of(plan).digest[:_SHORT_DIGEST]})"


def _baseline(plan: Plan) -> str | None:
    name = plan.smoke.baseline
    if not name or not (path := plan.loaded.folder / name).is_file():
        return name
    return f"{path.name} (contents {hashlib.sha256(b''.join(path.read_bytes().split())).hexdigest()[:_SHORT_DIGEST]})"
