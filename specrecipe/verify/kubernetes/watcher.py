"""Polls a launch's pods, and gives up on those that the cluster cannot start."""

import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from specrecipe.base.errors import NoVerdictError
from specrecipe.verify.kubernetes.cluster import RefusedError, UnreachableError
from specrecipe.verify.kubernetes.pod_state import PodState, deleted
from specrecipe.verify.kubernetes.scratch import Scratch

_STUCK_EVENTS = ("FailedMount", "FailedAttachVolume", "FailedCreatePodSandBox")


@dataclass(frozen=True)
class Patience:
    """Timeouts and intervals in seconds. An obstacle may clear, as when an old pod ends or a second pull works."""

    poll: float = 1
    obstacle: float = 15
    volumes: float = 120
    outage: float = 120
    startup_report: float = 30


class Watcher:
    def __init__(self, scratch: Scratch, patience: Patience) -> None:
        self._scratch, self._patience = scratch, patience
        self._since: dict[str, float] = {}

    def poll(self, names: list[str], seconds: float) -> Iterator[list[PodState]]:
        """The pods' states, again and again until the time is up."""
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            if states := self._read(names):
                for state in states:
                    self._check(state)
                yield states
            time.sleep(self._patience.poll)

    def log(self, name: str, container: str, last_lines: int | None = None) -> str:
        """Returns an empty string if the log cannot be read at the moment."""
        with suppress(RefusedError, UnreachableError):
            return self._scratch.cluster.log(name, container, last_lines)
        return ""

    def _read(self, names: list[str]) -> list[PodState]:
        try:
            pods = {name: self._scratch.cluster.read("Pod", name) for name in names}
        except UnreachableError:
            if self._has_lasted("outage", self._patience.outage):
                raise
            return []
        finally:
            self._scratch.check_open()
        self._since.pop("outage", None)
        for name, pod in pods.items():
            if pod is None:
                raise deleted(name)
        return [PodState(pod) for pod in pods.values() if pod]

    def _check(self, state: PodState) -> None:
        if error := state.interference():
            raise error
        if error := state.obstacle():
            if self._has_lasted(f"obstacle {state.name} {state.node}", self._patience.obstacle):
                raise error
        elif state.node and not state.has_started:
            self._check_volumes(state)

    def _check_volumes(self, state: PodState) -> None:
        """Only events report a volume or a network that will not attach. A pod that pulls its image is past both."""
        if not self._has_lasted(f"volumes {state.name}", self._patience.volumes):
            return
        with suppress(RefusedError, UnreachableError):
            events = self._scratch.cluster.events_about(state.pod)
            stuck = [each for each in events if each.get("reason") in _STUCK_EVENTS]
            if stuck and not any(each.get("reason") in ("Pulling", "Pulled") for each in events):
                message = f"Pod {state.name} cannot start. {stuck[-1]['reason']}: {stuck[-1].get('message', '')}"
                raise NoVerdictError(message, "A claim that other nodes use too must be ReadWriteMany.")

    def _has_lasted(self, what: str, seconds: float) -> bool:
        now = time.monotonic()
        return now - self._since.setdefault(what, now) >= seconds
