"""The objects of one trial: bare pods, which no controller brings back and which end at their deadline."""

from collections.abc import Sequence
from dataclasses import dataclass

from specrecipe.base import defaults
from specrecipe.plan import Plan
from specrecipe.plan.pod import SCHEDULE_AND_PULL_SECONDS
from specrecipe.recipe.sections.kubernetes_names import SERVER_CONTAINER
from specrecipe.render.kubernetes.container import container_named
from specrecipe.render.kubernetes.deployment import replacement_seconds
from specrecipe.render.kubernetes.metadata import Object, apart_from_servers, new_object, selector, selector_apart
from specrecipe.render.kubernetes.network_policy import policy_spec
from specrecipe.render.kubernetes.placement import pin_to
from specrecipe.render.kubernetes.server_pod import LEADER_ADDRESS, WORKER_INDEX
from specrecipe.render.kubernetes.server_template import without_gate
from specrecipe.render.kubernetes.smoke_pod import measuring_seconds, smoke_spec
from specrecipe.render.probe_bundle import ProbeBundle, probe_sources

SCRATCH_LABEL = "specrecipe/trial"
_GRACE_SECONDS = 10
_SPARE_STARTUP_SECONDS = 180
_CODE_SUFFIX = "-code"


@dataclass(frozen=True)
class ScratchObjects:
    """`name` is also their instance label, which keeps them out of the recipe's Service, budget and alerts.

    They have no gate, since the whole smoke test follows.
    """

    plan: Plan
    bundle: ProbeBundle
    name: str

    def supporting(self) -> list[Object]:
        objects = [
            self._object("v1", "ConfigMap", "smoke", suffix) | {"data": files}
            for suffix, files in {"": self.bundle.data, _CODE_SUFFIX: probe_sources()}.items()
        ]
        if self.plan.kubernetes.network_policy:
            policy = self._object("networking.k8s.io/v1", "NetworkPolicy", "server")
            servers = selector_apart(self.plan, self.name, "server")
            objects.append(policy | {"spec": policy_spec(self.plan, servers, self.name, [])})
        return objects

    @property
    def seconds_for_workers(self) -> int:
        """Workers need the leader's address, so they start to pull the image only once the leader runs."""
        return SCHEDULE_AND_PULL_SECONDS if self.plan.hardware.nodes > 1 else 0

    @property
    def seconds_to_measure(self) -> int:
        return measuring_seconds(self.plan)

    def leader(self, node: str | None) -> Object:
        return self._server(0, node, {"valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}})

    def worker(self, rank: int, node: str | None, leader_address: str) -> Object:
        return self._server(rank, node, {"value": leader_address})

    def url_at(self, address: str) -> str:
        return f"{self.plan.pod.scheme}://{f'[{address}]' if ':' in address else address}:{self.plan.kubernetes.port}"

    def probe(self, address: str, more_code: Sequence[str] = ()) -> Object:
        """`more_code` names further ConfigMaps, whose files join the probe's package."""
        arguments = ["--url", self.url_at(address), "--wait", str(defaults.WAIT_SECONDS), "--print-result"]
        config_maps = [self.name, self.name + _CODE_SUFFIX, *more_code]
        spec = smoke_spec(self.plan, self.bundle, config_maps, self.name, arguments)
        spec["activeDeadlineSeconds"] = self.seconds_to_measure
        return self._object("v1", "Pod", "smoke", "-smoke") | {"spec": spec}

    def _server(self, rank: int, node: str | None, leader_address: Object) -> Object:
        template = without_gate(self.plan, worker=rank > 0)
        spec, container = template["spec"], container_named(template["spec"], SERVER_CONTAINER)
        if node:
            pin_to(node, spec)
        container.get("lifecycle", {}).pop("preStop", None)
        if not container.get("lifecycle"):
            container.pop("lifecycle", None)
        if probe := container.get("startupProbe"):
            # The launcher's timeout must expire first, because a kill by the kubelet would look like a crash.
            spare = (_SPARE_STARTUP_SECONDS + self.seconds_for_workers) // (probe.get("periodSeconds") or 10)
            probe["failureThreshold"] = probe.get("failureThreshold", 3) + spare
        if self.plan.hardware.nodes > 1:
            # A LeaderWorkerSet would set these variables. One is not used here, because its pods cannot have a
            # deadline.
            container.setdefault("env", [])[:0] = [
                {"name": LEADER_ADDRESS, **leader_address},
                {"name": WORKER_INDEX, "value": str(rank)},
            ]
        spec |= {
            "restartPolicy": "Never",
            "activeDeadlineSeconds": replacement_seconds(self.plan)
            + self.seconds_for_workers
            + self.seconds_to_measure,
            "terminationGracePeriodSeconds": _GRACE_SECONDS,
        }
        pod = self._object("v1", "Pod", "server", f"-rank{rank}" if rank else "") | {"spec": spec}
        patched_labels = apart_from_servers(self.plan, template["metadata"].get("labels", {}))
        pod["metadata"] = (
            template["metadata"] | pod["metadata"] | {"labels": pod["metadata"]["labels"] | patched_labels}
        )
        return pod

    def _object(self, api_version: str, kind: str, component: str, suffix: str = "") -> Object:
        own = selector(self.name, component) | {SCRATCH_LABEL: self.name}
        made = new_object(self.plan, api_version, kind, self.name + suffix, own)
        made["metadata"].pop("namespace", None)
        made["metadata"]["labels"] = apart_from_servers(self.plan, made["metadata"]["labels"])
        return made
