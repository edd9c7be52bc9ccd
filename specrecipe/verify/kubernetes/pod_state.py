"""Reads a pod's status: what it is doing, and why it is stuck or dead."""

from dataclasses import dataclass

from specrecipe.base.errors import NoVerdictError
from specrecipe.recipe.sections.kubernetes_names import SERVER_CONTAINER, SMOKE_CONTAINER
from specrecipe.render.kubernetes.metadata import Object

_IMAGE_REMEDY = "Check vllm.version, vllm.image, kubernetes.image_mirror and kubernetes.secrets.image_pull."
_PATCH_REMEDY = "Check what kubernetes.pod_patch adds."
_IMAGE_REASONS = ("ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull", "RegistryUnavailable")
_CONTAINER_REASONS = ("CreateContainerConfigError", "CreateContainerError", "RunContainerError")


@dataclass(frozen=True)
class PodState:
    pod: Object

    @property
    def name(self) -> str:
        return str(self.pod["metadata"]["name"])

    @property
    def node(self) -> str:
        return str(self.pod["spec"].get("nodeName", ""))

    @property
    def address(self) -> str:
        return str(self.pod["status"].get("podIP", ""))

    @property
    def is_ready(self) -> bool:
        return bool(self.address) and self._condition("Ready").get("status") == "True"

    @property
    def has_started(self) -> bool:
        return bool(self._state("running") is not None or self._state("terminated"))

    @property
    def has_ended(self) -> bool:
        return self.pod["status"].get("phase") in ("Succeeded", "Failed") or bool(self._state("terminated"))

    @property
    def doing(self) -> str:
        if not self.node:
            return "waiting for a node"
        return f"{'running' if self.has_started else 'pulling the image and mounting volumes'} on {self.node}"

    @property
    def ending(self) -> str:
        ended = self._state("terminated") or {}
        return f"ended with exit code {ended.get('exitCode')} ({ended.get('reason')})"

    def obstacle(self) -> NoVerdictError | None:
        """What keeps the container from starting. The cluster may yet get past it."""
        scheduled = self._condition("PodScheduled")
        if scheduled.get("reason") == "Unschedulable" and not self.pod["status"].get("nominatedNodeName"):
            reasons = scheduled.get("message", "").partition(" preemption:")[0].partition(" no new claims")[0]
            remedy = "Wait until a node has room, or adjust kubernetes.resources and kubernetes.placement."
            return NoVerdictError(f"Pod {self.name} is unschedulable: {reasons}", remedy)
        for container in self._every_container():
            waiting = container.get("state", {}).get("waiting", {})
            cause = f"{waiting.get('reason')}: {waiting.get('message', 'no details')}"
            is_ours = container["name"] in (SERVER_CONTAINER, SMOKE_CONTAINER)
            if waiting.get("reason") in _IMAGE_REASONS:
                message = f"Node {self.node} cannot pull the image {self._image_of(container['name'])}. {cause}"
                return NoVerdictError(message, _IMAGE_REMEDY if is_ours else f"{_PATCH_REMEDY} {_IMAGE_REMEDY}")
            if waiting.get("reason") in _CONTAINER_REASONS:
                remedy = "Check kubernetes.secrets and kubernetes.security." if is_ours else _PATCH_REMEDY
                return NoVerdictError(f"Pod {self.name} cannot start. {cause}", remedy)
        return None

    def interference(self) -> NoVerdictError | None:
        """An end that is not the recipe's fault: eviction, preemption, rejection by a node, or the deadline."""
        status, disruption = self.pod["status"], self._condition("DisruptionTarget")
        if disruption.get("status") == "True" or (self.has_ended and status.get("reason")):
            cause = disruption or status
            message = f"The cluster ended pod {self.name}. {cause.get('reason')}: {cause.get('message', '')}"
            return NoVerdictError(message, "Run it again. If the node was short of disk, set kubernetes.cache.claim.")
        if "deletionTimestamp" in self.pod["metadata"]:
            return deleted(self.name)
        return None

    def death(self) -> tuple[str, str] | None:
        """Why the container ended or keeps ending, and the remedy."""
        for container in self._every_container():
            code = container.get("state", {}).get("terminated", {}).get("exitCode")
            if code and container["name"] not in (SERVER_CONTAINER, SMOKE_CONTAINER) and not self._state("terminated"):
                return f"Container {container['name']} of pod {self.name} ended with exit code {code}.", _PATCH_REMEDY
        looping = (self._state("waiting") or {}).get("reason") == "CrashLoopBackOff"
        if not (self.has_ended or looping or self._container().get("restartCount")):
            return None
        ending = self._state("terminated") or self._container().get("lastState", {}).get("terminated", {})
        if ending.get("reason") == "OOMKilled":
            limit = _ours(self.pod["spec"]["containers"]).get("resources", {}).get("limits", {}).get("memory")
            where = f"at its memory limit of {limit}" if limit else "when its node ran out of memory"
            remedy = "Raise kubernetes.resources.memory. This is the host's memory, /dev/shm included, not the GPU's."
            return f"Pod {self.name} was OOMKilled {where}.", remedy
        message = f"Pod {self.name} crashed with exit code {ending.get('exitCode', 'unknown')}."
        if ending.get("reason") == "StartError":
            return f"{message} {ending.get('message', '')}", "Use an image that has vllm and python3 on its PATH."
        return message, "The end of its log says why. Deployed, it would be in a crash loop."

    def _condition(self, kind: str) -> Object:
        return next((each for each in self.pod["status"].get("conditions", []) if each["type"] == kind), {})

    def _every_container(self) -> list[Object]:
        return [
            each for kind in ("initContainerStatuses", "containerStatuses") for each in self.pod["status"].get(kind, ())
        ]

    def _image_of(self, name: str) -> str | None:
        containers = (*self.pod["spec"].get("initContainers", ()), *self.pod["spec"]["containers"])
        return next((each.get("image") for each in containers if each["name"] == name), None)

    def _container(self) -> Object:
        return _ours(self.pod["status"].get("containerStatuses", []))

    def _state(self, kind: str) -> Object | None:
        state: Object | None = self._container().get("state", {}).get(kind)
        return state


def _ours(containers: list[Object]) -> Object:
    """The server's or the probe's container, and not a sidecar that a webhook has added."""
    return next((each for each in containers if each["name"] in (SERVER_CONTAINER, SMOKE_CONTAINER)), {})


def deleted(name: str) -> NoVerdictError:
    return NoVerdictError(f"Pod {name} was deleted by someone else, or preempted.", "Run it again.")
