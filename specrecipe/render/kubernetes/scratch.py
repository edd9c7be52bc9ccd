"""The objects of one trial: bare pods, which no controller brings back and which end at their deadline."""

from dataclasses import dataclass

from specrecipe.base import defaults
from specrecipe.plan import Plan
from specrecipe.render.kubernetes.deployment import replacement_seconds
from specrecipe.render.kubernetes.metadata import PORT, Object, new_object, selector
from specrecipe.render.kubernetes.network_policy import policy_spec
from specrecipe.render.kubernetes.server_pod import LEADER_ADDRESS, WORKER_INDEX, server_spec
from specrecipe.render.kubernetes.smoke_pod import measuring_seconds, smoke_spec
from specrecipe.render.probe_bundle import ProbeBundle

SCRATCH_LABEL = "specrecipe/trial"
_GRACE_SECONDS = 10
_SPARE_STARTUP_PROBES = 18


@dataclass(frozen=True)
class ScratchObjects:
    """`name` is also their instance label, which keeps them out of the recipe's Service, budget and alerts."""

    plan: Plan
    bundle: ProbeBundle
    name: str

    def supporting(self) -> list[Object]:
        objects = [
            self._object("v1", "ConfigMap", "smoke", suffix) | {"data": files}
            for suffix, files in self.bundle.config_maps.items()
        ]
        if self.plan.kubernetes.network_policy:
            policy = self._object("networking.k8s.io/v1", "NetworkPolicy", "server")
            objects.append(policy | {"spec": policy_spec(self.plan, self.name, [])})
        return objects

    def leader(self, node: str | None) -> Object:
        return self._server(0, node, {"valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}})

    def worker(self, rank: int, node: str | None, leader_address: str) -> Object:
        return self._server(rank, node, {"value": leader_address})

    def probe(self, address: str) -> Object:
        url = f"{self.plan.pod.scheme}://{f'[{address}]' if ':' in address else address}:{PORT}"
        arguments = ["--url", url, "--wait", str(defaults.WAIT_SECONDS), "--print-result"]
        spec = smoke_spec(self.plan, self.bundle, self.name, self.name, arguments)
        spec["activeDeadlineSeconds"] = measuring_seconds(self.plan)
        return self._object("v1", "Pod", "smoke", "-smoke") | {"spec": spec}

    def _server(self, rank: int, node: str | None, leader_address: Object) -> Object:
        spec = server_spec(self.plan, worker=rank > 0, node=node)
        (container,) = spec["containers"]
        del container["lifecycle"]
        if probe := container.get("startupProbe"):
            # The launcher must see a slow start run out first: the kubelet's kill would look like a crash.
            probe["failureThreshold"] += _SPARE_STARTUP_PROBES
        if self.plan.hardware.nodes > 1:
            # What a LeaderWorkerSet would supply. Its own pods cannot carry a deadline.
            container["env"][:0] = [
                {"name": LEADER_ADDRESS, **leader_address},
                {"name": WORKER_INDEX, "value": str(rank)},
            ]
        spec |= {
            "restartPolicy": "Never",
            "activeDeadlineSeconds": replacement_seconds(self.plan) + measuring_seconds(self.plan),
            "terminationGracePeriodSeconds": _GRACE_SECONDS,
        }
        return self._object("v1", "Pod", "server", f"-rank{rank}" if rank else "") | {"spec": spec}

    def _object(self, api_version: str, kind: str, component: str, suffix: str = "") -> Object:
        own = selector(self.name, component) | {SCRATCH_LABEL: self.name}
        made = new_object(self.plan, api_version, kind, self.name + suffix, own)
        made["metadata"].pop("namespace", None)
        return made
