"""A stand-in for a node: it runs each pod bound to it as a local process on loopback.

It reports status as a kubelet does, serves logs to the API server, and resolves headless Services.
It restarts no container, and takes a SIGKILL that it did not send for the kernel's OOM killer.
"""

import itertools
import json
import re
import signal
import ssl
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

from tests.lab.pod_process import CannotStartError, PodProcess

# These only tell pods apart: `Node.route` sends their traffic to a port of 127.0.0.1.
_ADDRESSES = (f"127.1.{number // 250}.{number % 250 + 1}" for number in itertools.count())
_PROCESSES = {}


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
    """`programs` says what each command of the image, such as `vllm`, runs on this machine."""

    def __init__(self, plane, folder, description, programs):
        self.plane, self.programs, self._description = plane, programs, description
        self.name = description["metadata"]["name"]
        self.folder = folder / self.name
        self.missing_images = set()
        self.held_back = lambda pod: False
        self.claims = {}
        self.processes = {}
        self._reported = {}
        self._stopping = threading.Event()
        self._fault = None

    def __enter__(self):
        self.folder.mkdir()
        self._logs = _serve_logs(self)
        endpoint = {"kubeletEndpoint": {"Port": self._logs.server_port}}
        self._description["status"]["daemonEndpoints"] = endpoint
        self.plane.request("POST", "/api/v1/nodes", self._description)
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stopping.set()
        self._thread.join()
        for process in self.processes.values():
            process.kill()
        self._logs.shutdown()
        self._logs.server_close()
        self.plane.request("DELETE", f"/api/v1/nodes/{self.name}")
        if self._fault:
            raise self._fault

    def started(self, program):
        return [each for each in list(self.processes.values()) if _ran(each, program)]

    def route(self, text):
        return re.sub(r"(127\.1\.\d+\.\d+):8000", lambda at: _loopback(_PROCESSES[at[1]]), text)

    def services_file(self, pod):
        return self.folder / f"services-{pod['metadata']['namespace']}.json"

    def _run(self):
        try:
            while not self._stopping.wait(0.2):
                listing = f"/api/v1/pods?fieldSelector=spec.nodeName={self.name}"
                pods = self.plane.request("GET", listing)["items"]
                for pod in {pod["metadata"]["namespace"]: pod for pod in pods}.values():
                    self._publish_services(pod)
                for pod in pods:
                    self._sync(pod)
        except Exception as fault:
            self._fault = fault

    def _sync(self, pod):
        metadata, uid = pod["metadata"], pod["metadata"]["uid"]
        path = f"/api/v1/namespaces/{metadata['namespace']}/pods/{metadata['name']}"
        if uid not in self.processes:
            self.processes[uid] = process = PodProcess(self, pod, next(_ADDRESSES))
            _PROCESSES[process.address] = process
        process = self.processes[uid]
        process.pod = pod
        if "deletionTimestamp" in metadata:
            process.ready = False
            process.kill()
            self.plane.request("DELETE", path, {"gracePeriodSeconds": 0})
        elif pod["status"]["phase"] in ("Pending", "Running"):
            status = _advance(process)
            if status != self._reported.get(uid):
                self._reported[uid] = status
                self.plane.request("PATCH", f"{path}/status", {"status": status})

    def _publish_services(self, pod):
        namespace = pod["metadata"]["namespace"]
        ready = [
            each for each in list(_PROCESSES.values()) if each.ready and each.pod["metadata"]["namespace"] == namespace
        ]
        ports = {
            service["metadata"]["name"]: [each.port for each in ready if _selects(service, each)]
            for service in self.plane.items("services", namespace)
            if service["spec"]["clusterIP"] == "None"
        }
        draft = self.folder / "services.draft"
        draft.write_text(json.dumps(ports))
        draft.replace(self.services_file(pod))


def _ran(process, program):
    return process.process is not None and process.argv[0] == program


def _loopback(process):
    return f"127.0.0.1:{process.port}"


def _selects(service, process):
    return service["spec"]["selector"].items() <= process.pod["metadata"]["labels"].items()


def _advance(process):
    """Start or check the container, and return the pod's status."""
    try:
        if process.process is None:
            process.start()
    except CannotStartError as error:
        reason, message = error.args
        return _status(process, "Pending", {"waiting": {"reason": reason, "message": message}})
    code = process.process.poll()
    if code is None and not process.is_overdue():
        process.check_readiness()
        return _status(process, "Running", {"running": {}})
    process.ready = False
    if code is None:
        process.kill()
        status = _status(process, "Failed", {"terminated": {"exitCode": 137, "reason": "Error"}})
        return status | {"reason": "DeadlineExceeded", "message": "Pod was active too long"}
    reason = {0: "Completed", -signal.SIGKILL: "OOMKilled"}.get(code, "Error")
    ending = {"exitCode": code if code >= 0 else 128 - code, "reason": reason}
    return _status(process, "Failed" if code else "Succeeded", {"terminated": ending})


def _status(process, phase, state):
    container = {key: process.container[key] for key in ("name", "image")}
    container |= {"imageID": "", "ready": process.ready, "restartCount": 0, "state": state}
    return {
        "phase": phase,
        "podIP": process.address,
        "podIPs": [{"ip": process.address}],
        "conditions": [
            {"type": "PodScheduled", "status": "True"},
            {"type": "Ready", "status": str(process.ready)},
        ],
        "containerStatuses": [container],
    }


def _serve_logs(node):
    class Logs(BaseHTTPRequestHandler):
        def do_GET(self):
            url = urlsplit(self.path)
            _, _, namespace, name, _ = url.path.split("/")
            *_, process = (
                each
                for each in list(node.processes.values())
                if (each.pod["metadata"]["namespace"], each.pod["metadata"]["name"]) == (namespace, name)
            )
            lines = process.log.read_bytes().splitlines(keepends=True)
            (tail,) = parse_qs(url.query).get("tailLines", [len(lines)])
            self.send_response(200)
            self.end_headers()
            with suppress(OSError):
                self.wfile.write(b"".join(lines[-int(tail) :]))

        def log_message(self, *_):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Logs)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(node.plane.certificate, node.plane.key)
    server.socket = tls.wrap_socket(server.socket, server_side=True)
    threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
    return server
