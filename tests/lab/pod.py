"""A pod on the stand-in node: the order of its containers, its end, and the status that a kubelet would report."""

import time

from tests.lab.pod_network import PodNetwork
from tests.lab.pod_process import Container, timestamp
from tests.lab.pod_sources import Sources
from tests.lab.pod_volumes import Volumes

_GRACE_SECONDS = 2


class Pod:
    """`manifest` is the pod as the API server last gave it. `containers` holds the init containers too."""

    def __init__(self, node, manifest):
        self.node, self.manifest = node, manifest
        metadata, spec = manifest["metadata"], manifest["spec"]
        self.name, self.namespace = metadata["name"], metadata["namespace"]
        self.folder = node.folder / metadata["uid"]
        self.network = PodNetwork(spec["containers"])
        self.address = self.network.address
        self.sources, self.volumes = Sources(self), Volumes(self)
        policy = spec["restartPolicy"]
        init_policy = "Never" if policy == "Never" else "OnFailure"
        self._init = [Container(self, each, init_policy) for each in spec.get("initContainers", [])]
        self._main = [Container(self, each, policy) for each in spec["containers"]]
        self.containers = {each.spec["name"]: each for each in self._init + self._main}
        self._admitted = time.monotonic()
        self._kill_at = None
        self._is_stopped = False
        self._cause, self._conditions = {}, {}

    @property
    def ready(self):
        return self._kill_at is None and all(each.ready for each in self._main)

    @property
    def has_ended(self):
        return self._phase() in ("Succeeded", "Failed")

    @property
    def is_terminating(self):
        return self._kill_at is not None and not self.has_ended

    def url(self, port=8000):
        return f"http://127.0.0.1:{self.network.ports[port]}"

    def advance(self):
        deadline = self.manifest["spec"].get("activeDeadlineSeconds")
        if "deletionTimestamp" in self.manifest["metadata"]:
            self._terminate()
        elif deadline and time.monotonic() - self._admitted > deadline:
            self._cause = {"reason": "DeadlineExceeded", "message": "Pod was active too long"}
            self.stop()
        else:
            self._run_containers()

    def stop(self):
        for container in self.containers.values():
            container.stop()
        self._is_stopped = True

    def status(self):
        return self._cause | {
            "phase": self._phase(),
            "hostIP": "127.0.0.1",
            "podIP": self.address,
            "podIPs": [{"ip": self.address}],
            "conditions": self._updated_conditions(),
            "initContainerStatuses": [each.status() | {"ready": each.exit_code == 0} for each in self._init],
            "containerStatuses": [each.status() for each in self._main],
        }

    def _run_containers(self):
        self.volumes.follow_changes()
        for container in self._init:
            container.advance()
            if container.exit_code != 0:
                return
        for container in self._main:
            container.advance()

    def _terminate(self):
        if self._kill_at is None:
            self._kill_at = time.monotonic() + _GRACE_SECONDS
            for container in self.containers.values():
                container.ask_to_stop()
        if time.monotonic() > self._kill_at or not any(each.is_running for each in self.containers.values()):
            self.stop()

    def _phase(self):
        codes = [each.exit_code for each in self._main]
        if self._is_stopped or None not in codes or any(each.exit_code for each in self._init):
            return "Succeeded" if set(codes) == {0} and not self._cause else "Failed"
        return "Running" if all(each.process for each in self._main) else "Pending"

    def _updated_conditions(self):
        ready, initialized = self.ready, all(each.exit_code == 0 for each in self._init)
        own = {"PodScheduled": True, "Initialized": initialized, "ContainersReady": ready, "Ready": ready}
        for kind, holds in own.items():
            if self._conditions.get(kind, {}).get("status") != str(holds):
                self._conditions[kind] = {"type": kind, "status": str(holds), "lastTransitionTime": timestamp()}
        others = [each for each in self.manifest["status"].get("conditions", []) if each["type"] not in own]
        return [*self._conditions.values(), *others]
