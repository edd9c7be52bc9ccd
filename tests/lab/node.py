"""A stand-in for a node: it runs each container of the pods bound to it as a local process on loopback.

It probes, restarts and reports as a kubelet does, serves logs to the API server, and resolves headless Services.
It takes a SIGKILL that it did not send for the kernel's OOM killer.
"""

import json
import threading

from tests.lab.pod import Pod
from tests.lab.pod_logs import serve_logs
from tests.lab.pod_network import headless_records

_TICK_SECONDS, _TICK_SECONDS_WHILE_A_POD_ENDS = 0.2, 0.03
_NODES = []


def node_object(name, device_id=None, gpus=8, labels=None, taints=(), resource="amd.com/gpu"):
    capacity = {"cpu": "128", "memory": "2Ti", "pods": "110"}
    labels = {"kubernetes.io/hostname": name, **(labels or {})}
    if device_id:
        capacity[resource] = str(gpus)
        labels["amd.com/gpu.device-id"] = device_id
    return {
        "metadata": {"name": name, "labels": labels},
        "spec": {"taints": list(taints)},
        "status": {
            "capacity": capacity,
            "allocatable": capacity,
            "conditions": [{"type": "Ready", "status": "True"}],
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
        },
    }


class Node:
    """`programs` says what each command of the image, such as `vllm`, runs on this machine.

    `patience` multiplies the time for which a probe must fail. `extra_arguments` gives, for a container's argv,
    words to append as they are.
    """

    def __init__(self, plane, folder, description, programs):
        self.plane, self.programs, self._description = plane, programs, description
        self.name = description["metadata"]["name"]
        self.folder = folder / self.name
        self.missing_images = set()
        self.held_back = lambda pod: False
        self.extra_arguments = lambda argv: []
        self.patience = 1
        self.claims = {}
        self._pods = {}
        self._reported = {}
        self._stopping = threading.Event()
        self._fault = None

    def __enter__(self):
        self.folder.mkdir()
        self._logs = serve_logs(self)
        endpoint = {"kubeletEndpoint": {"Port": self._logs.server_port}}
        self._description["status"]["daemonEndpoints"] = endpoint
        self.plane.request("POST", "/api/v1/nodes", self._description)
        _NODES.append(self)
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stopping.set()
        self._thread.join()
        _NODES.remove(self)
        for pod in self.pods:
            pod.stop()
        self._logs.shutdown()
        self._logs.server_close()
        self.plane.request("DELETE", f"/api/v1/nodes/{self.name}")
        if self._fault:
            raise self._fault

    @property
    def pods(self):
        """Every pod that was bound here, oldest first, removed ones included."""
        return list(self._pods.values())

    def pod(self, name, namespace=None):
        """The latest pod of this name, or None before the node has seen one."""
        return next((pod for pod in self.pods[::-1] if pod.name == name and namespace in (None, pod.namespace)), None)

    def started(self, program):
        containers = [each for pod in self.pods for each in pod.containers.values()]
        return [each for each in containers if each.process and each.argv[0] == program]

    def services_file(self, namespace):
        return self.folder / f"services-{namespace}.json"

    def _run(self):
        try:
            while not self._stopping.wait(self._pause()):
                self._tick()
        except Exception as fault:
            self._fault = fault

    def _pause(self):
        return _TICK_SECONDS_WHILE_A_POD_ENDS if any(pod.is_terminating for pod in self.pods) else _TICK_SECONDS

    def _tick(self):
        listing = self.plane.request("GET", f"/api/v1/pods?fieldSelector=spec.nodeName={self.name}")
        manifests = {each["metadata"]["uid"]: each for each in listing["items"]}
        for removed in self._pods.keys() - manifests.keys():
            self._pods[removed].stop()
        for namespace in {each["metadata"]["namespace"] for each in manifests.values()}:
            self._publish_services(namespace)
        for uid, manifest in manifests.items():
            self._sync(uid, manifest)

    def _sync(self, uid, manifest):
        if uid not in self._pods:
            self._pods[uid] = Pod(self, manifest)
        pod = self._pods[uid]
        pod.manifest = manifest
        path = f"/api/v1/namespaces/{pod.namespace}/pods/{pod.name}"
        if manifest["status"]["phase"] in ("Pending", "Running"):
            pod.advance()
            status = pod.status()
            if status != self._reported.get(uid):
                self._reported[uid] = status
                self.plane.request("PATCH", f"{path}/status", {"status": status})
        else:
            pod.stop()
        if "deletionTimestamp" in manifest["metadata"] and pod.has_ended:
            self.plane.request("DELETE", path, {"gracePeriodSeconds": 0})

    def _publish_services(self, namespace):
        pods = [pod for node in list(_NODES) for pod in node.pods]
        draft = self.folder / "services.draft"
        draft.write_text(json.dumps(headless_records(self.plane.items("services", namespace), pods)))
        draft.replace(self.services_file(namespace))
