"""A pod's container as a local process, started and restarted by the kubelet's rules."""

import os
import re
import signal
import subprocess
import threading
import time
from contextlib import suppress
from pathlib import Path

from tests.lab.pod_probes import Probes
from tests.lab.pod_sources import MissingSourceError
from tests.lab.pod_volumes import Mounts

POD_SITE = Path(__file__).parent / "pod_site"
_RESTART_SECONDS = 0.5


class CannotStartError(Exception):
    """Carries the kubelet's reason and message for a container that is left waiting."""


def expand(text, variables):
    """Kubernetes' `$(NAME)` expansion: `$$` collapses, and an unknown name is left alone."""

    def replacement(match):
        return "$" if match[0] == "$$" else variables.get(match[1], match[0])

    return re.sub(r"\$\$|\$\(([^)]*)\)", replacement, text)


def resolve(container, value_from=None, env_from=()):
    """The argv and environment that a container's process receives."""
    env = dict(env_from)
    for entry in container.get("env", []):
        source = entry.get("valueFrom")
        value = value_from(source) if source else expand(entry.get("value", ""), env)
        if value is not None:
            env[entry["name"]] = value
    words = [*container.get("command", []), *container.get("args", [])]
    return [expand(word, env) for word in words], env


def timestamp():
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())


class Container:
    """`argv` is as the pod gave it, before addresses and paths are rewritten. `log` is that of the latest run."""

    def __init__(self, pod, spec, restart_policy):
        self._pod, self.spec, self._restart_policy = pod, spec, restart_policy
        self.node, self.network, self.address = pod.node, pod.network, pod.address
        self._folder = pod.folder / "containers" / spec["name"]
        self._folder.mkdir(parents=True)
        self.log, self.previous_log = self._folder / "log", self._folder / "previous-log"
        self.log.touch()
        self.previous_log.touch()
        self.argv = self.process = self._probes = None
        self.restarts = 0
        self._state, self._last_state = {"waiting": {"reason": "PodInitializing"}}, {}
        self._not_before = 0
        self._was_killed = False
        # A test's thread may crash the container while the node's looks at it.
        self._lock = threading.RLock()

    @property
    def pod(self):
        return self._pod.manifest

    @property
    def is_running(self):
        with self._lock:
            if self.process is None or self.process.returncode is not None:
                return False
            # Left unreaped, so that its group's id is still ours to kill.
            return os.waitid(os.P_PID, self.process.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is None

    @property
    def ready(self):
        with self._lock:
            return self.is_running and self._probes.ready

    @property
    def exit_code(self):
        """None unless it has ended for good."""
        return self._state.get("terminated", {}).get("exitCode")

    def status(self):
        return {
            "name": self.spec["name"],
            "image": self.spec["image"],
            "imageID": "",
            "started": self.is_running and self._probes.started,
            "ready": self.ready,
            "restartCount": self.restarts,
            "state": self._state,
            "lastState": self._last_state,
        }

    def advance(self):
        if "waiting" in self._state and time.monotonic() >= self._not_before:
            try:
                self._start()
            except CannotStartError as error:
                reason, message = error.args
                self._state = {"waiting": {"reason": reason, "message": message}}
        if self.is_running:
            self._probes.check()
            if self._probes.demand_a_kill:
                self.crash()
        if "running" in self._state and not self.is_running:
            self._record_end()
            if self._restart_policy == "Always" or (self._restart_policy == "OnFailure" and self.exit_code):
                self._state, self._last_state = {"waiting": {"reason": "CrashLoopBackOff"}}, self._state
                self._not_before = time.monotonic() + _RESTART_SECONDS

    def crash(self):
        """Kills the process and its group. Unlike a SIGKILL from elsewhere, it is not reported as OOMKilled."""
        with self._lock:
            self._was_killed = self._was_killed or self.is_running
            self._kill_group()

    def ask_to_stop(self):
        with self._lock:
            if self.is_running:
                os.kill(self.process.pid, signal.SIGTERM)

    def stop(self):
        self.crash()
        if "running" in self._state:
            self._record_end()

    def execute(self, command, timeout):
        """The exit code of another command in this container."""
        if command[0] not in self.node.programs:
            return 127
        options = self._options | {"capture_output": True, "timeout": timeout}
        return subprocess.run(self._local_command(command), check=False, **options).returncode

    def _start(self):
        argv, env = self._prepare()
        extra = list(self.node.extra_arguments(argv))
        self._mounts = Mounts(self.spec, self._pod.volumes, self._folder / "root")
        env = {name: self._mounts.local(value) for name, value in env.items()}
        search_path = os.pathsep.join(filter(None, [str(POD_SITE), env.get("PYTHONPATH")]))
        env = os.environ | env
        env |= {"PYTHONPATH": search_path, "LAB_SERVICES": str(self.node.services_file(self._pod.namespace))}
        self._options = {"env": env, "cwd": self._mounts.working_folder, "stdin": subprocess.DEVNULL}
        self.argv = [*argv, *extra]
        self.previous_log.write_bytes(self.log.read_bytes())
        with self._lock, self.log.open("w") as log:
            self.restarts += self.process is not None
            self._probes, self._was_killed = Probes(self), False
            command = [*self._local_command(argv), *extra]
            self.process = subprocess.Popen(command, stdout=log, stderr=log, start_new_session=True, **self._options)
        self._state = {"running": {"startedAt": timestamp()}}

    def _prepare(self):
        image, sources = self.spec["image"], self._pod.sources
        if image in self.node.missing_images:
            raise CannotStartError("ErrImagePull", f'failed to pull image "{image}": not found')
        if self.node.held_back(self.pod):
            raise CannotStartError("ContainerCreating", "")
        try:
            self._pod.volumes.fill()
        except MissingSourceError as error:
            raise CannotStartError("ContainerCreating", str(error)) from None
        try:
            argv, env = resolve(self.spec, sources.value_from, sources.env_from(self.spec))
        except MissingSourceError as error:
            raise CannotStartError("CreateContainerConfigError", str(error)) from None
        if "command" not in self.spec or argv[0] not in self.node.programs:
            wanted = f'"{argv[0]}"' if "command" in self.spec else f'the entrypoint of "{image}"'
            raise CannotStartError("CreateContainerError", f"the stand-in node has no program for {wanted}")
        return argv, env

    def _local_command(self, argv):
        return [*self.node.programs[argv[0]], *self.network.on_loopback(map(self._mounts.local, argv[1:]))]

    def _kill_group(self):
        with self._lock:
            if self.process and self.process.returncode is None:
                with suppress(ProcessLookupError):
                    os.killpg(self.process.pid, signal.SIGKILL)
                self.process.wait()

    def _record_end(self):
        self._kill_group()
        code = self.process.returncode
        reason = "OOMKilled" if code == -signal.SIGKILL and not self._was_killed else "Error" if code else "Completed"
        ending = {"exitCode": code if code >= 0 else 128 - code, "reason": reason, "finishedAt": timestamp()}
        self._state = {"terminated": ending | self._state["running"]}
