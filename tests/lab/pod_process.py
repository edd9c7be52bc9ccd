"""A pod's container as a local process, started by the kubelet's rules."""

import base64
import os
import re
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path

from tests.lab.control_plane import free_ports
from tests.lab.direct_http import open_directly

POD_SITE = Path(__file__).parent / "pod_site"


class CannotStartError(Exception):
    """Carries the kubelet's reason and message for a container that is left waiting."""


def expand(text, variables):
    """Kubernetes' `$(NAME)` expansion: `$$` collapses, and an unknown name is left alone."""

    def replacement(match):
        return "$" if match[0] == "$$" else variables.get(match[1], match[0])

    return re.sub(r"\$\$|\$\(([^)]*)\)", replacement, text)


def resolve(container, value_from=None):
    """The argv and environment that a container's process receives."""
    env = {}
    for entry in container.get("env", []):
        source = entry.get("valueFrom")
        env[entry["name"]] = value_from(source) if source else expand(entry.get("value", ""), env)
    words = [*container["command"], *container.get("args", [])]
    return [expand(word, env) for word in words], env


class PodProcess:
    """Every pod shares 127.0.0.1, so the node turns its address into a port of its own."""

    def __init__(self, node, pod, address):
        self.node, self.pod, self.address = node, pod, address
        *_sidecars, self.container = pod["spec"]["containers"]
        (self.port,) = free_ports(1)
        self.folder = node.folder / pod["metadata"]["uid"]
        self.folder.mkdir()
        self.log = self.folder / "log"
        self.log.touch()
        self.process = None
        self.ready = False

    def start(self):
        if (image := self.container["image"]) in self.node.missing_images:
            raise CannotStartError("ErrImagePull", f'failed to pull image "{image}": not found')
        if self.node.held_back(self.pod):
            raise CannotStartError("ContainerCreating", "")
        self.argv, self.env = resolve(self.container, self._value_from)
        self._mounts = self._mount_volumes()
        argv = [*self.node.programs[self.argv[0]], *self._on_loopback(self.argv[1:])]
        env = os.environ | {name: self._local_path(value) for name, value in self.env.items()}
        env |= {"PYTHONPATH": str(POD_SITE), "LAB_SERVICES": str(self.node.services_file(self.pod))}
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                argv,
                env=env,
                cwd=self._local_path(self.container.get("workingDir", str(self.folder))),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self._started = time.monotonic()

    def kill(self):
        if self.process and self.process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()

    def is_overdue(self):
        deadline = self.pod["spec"].get("activeDeadlineSeconds")
        return deadline is not None and time.monotonic() - self._started > deadline

    def check_readiness(self):
        probe = self.container.get("readinessProbe")
        self.ready = self.ready or probe is None or self._answers(probe["httpGet"])

    def _answers(self, request):
        assert request["port"] in [port["name"] for port in self.container["ports"]]
        try:
            with open_directly(f"http://127.0.0.1:{self.port}{request['path']}", timeout=2):
                return True
        except OSError:
            return False

    def _read(self, resource, name):
        namespace = self.pod["metadata"]["namespace"]
        found = self.node.plane.request("GET", f"/api/v1/namespaces/{namespace}/{resource}/{name}")
        if found is None:
            message = f'{resource.removesuffix("s")} "{name}" not found'
            raise CannotStartError("CreateContainerConfigError", message)
        return found

    def _value_from(self, source):
        if field := source.get("fieldRef"):
            annotations = self.pod["metadata"].get("annotations", {})
            fields = {f"metadata.annotations['{key}']": value for key, value in annotations.items()}
            return (fields | {"status.podIP": self.address})[field["fieldPath"]]
        name, key = source["secretKeyRef"]["name"], source["secretKeyRef"]["key"]
        data = self._read("secrets", name).get("data", {})
        if key not in data:
            message = f"couldn't find key {key} in Secret {name}"
            raise CannotStartError("CreateContainerConfigError", message)
        return base64.b64decode(data[key]).decode()

    def _mount_volumes(self):
        volumes = {volume["name"]: volume for volume in self.pod["spec"].get("volumes", [])}
        mounts = {}
        if working_folder := self.container.get("workingDir"):
            mounts[working_folder] = self.folder / working_folder.lstrip("/")
        for mount in self.container.get("volumeMounts", []):
            volume, path = volumes[mount["name"]], mount["mountPath"]
            claim = volume.get("persistentVolumeClaim", {}).get("claimName")
            local = mounts[path] = self.node.claims.get(claim, self.folder / path.lstrip("/"))
            local.mkdir(parents=True, exist_ok=True)
            for source in volume.get("projected", {}).get("sources", ()):
                for name, text in self._read("configmaps", source["configMap"]["name"])["data"].items():
                    (local / name).write_text(text)
        return mounts

    def _local_path(self, text):
        for path, local in sorted(self._mounts.items(), reverse=True):
            if text == path or text.startswith(f"{path}/"):
                return f"{local}{text.removeprefix(path)}"
        return text

    def _on_loopback(self, words):
        bound = {"--host": "127.0.0.1", "--port": str(self.port), "--master-addr": "127.0.0.1"}
        return [
            bound.get(before) or self.node.route(self._local_path(word))
            for before, word in zip(["", *words], words, strict=False)
        ]
