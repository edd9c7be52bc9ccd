"""One server, from its pods' creation to the probe's result."""

import time
from collections.abc import Callable

from specrecipe.base.errors import InputError, NoVerdictError, SpecrecipeError
from specrecipe.base.events import OnEvent, Stage, event_from_line
from specrecipe.base.result import Check, Result, failed_launch, results_in_log
from specrecipe.base.secrets import safe_to_log
from specrecipe.plan.smoke import smoke_settings
from specrecipe.recipe.sections.kubernetes_names import SERVER_CONTAINER, SMOKE_CONTAINER
from specrecipe.render.kubernetes.deployment import replacement_seconds
from specrecipe.render.kubernetes.metadata import Object
from specrecipe.render.kubernetes.scratch import ScratchObjects
from specrecipe.verify.kubernetes.pod_state import PodState
from specrecipe.verify.kubernetes.scratch import Scratch
from specrecipe.verify.kubernetes.watcher import Patience, Watcher

_TAIL_LINES = 100
_ANY_ADDRESS = "127.0.0.1"
_SLOW_START = "Raise kubernetes.startup_timeout, or keep downloads in kubernetes.cache.claim."


class _ServerFailedError(SpecrecipeError):
    def __init__(self, pod: str, message: str, remedy: str) -> None:
        super().__init__(message, remedy)
        self.pod = pod


class ClusterTrial:
    """`nodes` maps each rank to the node that it must run on. Missing ranks are added once their pods have a node."""

    def __init__(
        self, scratch: Scratch, objects: ScratchObjects, nodes: dict[int, str], patience: Patience, on_event: OnEvent
    ) -> None:
        self._scratch, self._objects, self._nodes = scratch, objects, nodes
        self._patience, self._on_event, self._plan = patience, on_event, objects.plan
        self._watcher = Watcher(scratch, patience)
        self._servers: list[str] = []
        self._address = ""
        self._said, self._said_at, self._lines_read = "", 0.0, 0

    def run(self, probe_at: Callable[[str], Object]) -> Result:
        """`probe_at` gives the probe's pod for the server's address. The server stays for a further call."""
        try:
            if not self._address:
                self._prepare(probe_at(_ANY_ADDRESS))
                self._address = self._start_server()
                self._on_event(Stage("vLLM is ready; starting the probe's pod"))
            return self._probe(probe_at(self._address))
        except _ServerFailedError as failure:
            settings = smoke_settings(self._plan)
            return failed_launch(settings, failure.message, failure.remedy, self._tail(failure.pod))

    def _prepare(self, probe: Object) -> None:
        # Find out whether the namespace refuses a pod before spending time on loading the model.
        for pod in (self._objects.leader(None), probe):
            self._scratch.cluster.create(pod, dry_run=True)
        for body in self._objects.supporting():
            self._scratch.create(body)

    def _start_server(self) -> str:
        self._servers.append(self._scratch.create(self._objects.leader(self._nodes.get(0))))
        for rank in range(1, self._plan.hardware.nodes):
            address = self._wait_for_leader(lambda leader: bool(leader.address)).address
            self._servers.append(self._scratch.create(self._objects.worker(rank, self._nodes.get(rank), address)))
        return self._wait_for_leader(lambda leader: leader.is_ready).address

    def _wait_for_leader(self, has_arrived: Callable[[PodState], bool]) -> PodState:
        timeout, running_since = self._plan.kubernetes.startup_timeout, None
        longest = replacement_seconds(self._plan) + self._objects.seconds_for_workers
        for servers in self._watcher.poll(self._servers, longest):
            leader = servers[0]
            self._nodes.update({rank: server.node for rank, server in enumerate(servers) if server.node})
            if all(server.has_started for server in servers) and not leader.is_ready:
                running_since = running_since or time.monotonic()
                if time.monotonic() - running_since > timeout:
                    raise _ServerFailedError(leader.name, f"vLLM was not ready after {timeout} s.", _SLOW_START)
            if failure := _first_death(servers):
                raise failure
            if has_arrived(leader):
                return leader
            self._report_start(next((server for server in servers if not server.has_started), leader))
        raise NoVerdictError(f"Pod {self._servers[0]} did not start in time. Last seen: {self._said}", _SLOW_START)

    def _report_start(self, leader: PodState) -> None:
        state, now = f"Pod {leader.name} is {leader.doing}", time.monotonic()
        if state != self._said:
            self._on_event(Stage(state))
        elif now - self._said_at < self._patience.startup_report:
            return
        elif line := self._watcher.log(leader.name, SERVER_CONTAINER, 1).strip():
            self._on_event(Stage(f"vLLM is starting: {safe_to_log(line.splitlines()[-1])[:160]}"))
        self._said, self._said_at = state, now

    def _probe(self, pod: Object) -> Result:
        name, self._lines_read = self._scratch.create(pod), 0
        for probe, *servers in self._watcher.poll([name, *self._servers], self._objects.seconds_to_measure):
            if probe.has_ended:
                return self._explained(self._result_of(probe))
            if probe.has_started:
                self._relay(self._watcher.log(name, SMOKE_CONTAINER))
            elif failure := _first_death(servers):
                raise failure
        raise NoVerdictError(f"Pod {name} did not finish in time.", "Lower smoke.requests or smoke.max_tokens.")

    def _relay(self, log: str) -> None:
        *whole_lines, _ = log.split("\n")
        for event in map(event_from_line, whole_lines[self._lines_read :]):
            if event:
                self._on_event(event)
        self._lines_read = max(self._lines_read, len(whole_lines))

    def _result_of(self, probe: PodState) -> Result:
        log = self._whole_log(probe.name)
        self._relay(log)
        try:
            results = results_in_log(log)
        except InputError as error:
            raise NoVerdictError(error.message, "If the node cut the log short, lower smoke.requests.") from None
        if not results:
            tail = "\n".join(safe_to_log(line)[:300] for line in log.splitlines()[-20:])
            message = f"The probe left no result. Pod {probe.name} {probe.ending}. Its log ends:\n{tail}"
            raise NoVerdictError(message, "The image needs python3 with vLLM's own dependencies on its PATH.")
        return results[0]

    def _whole_log(self, name: str) -> str:
        """Retries, so that a brief API outage does not lose a finished measurement."""
        for _ in self._watcher.poll([name], self._patience.obstacle):
            if log := self._watcher.log(name, SMOKE_CONTAINER):
                return log
        return self._scratch.cluster.log(name, SMOKE_CONTAINER)

    def _explained(self, result: Result) -> Result:
        """The probe sees only that the server went away. The pod's status, a moment later, says why."""
        if result.fault is None:
            return result
        polls = self._watcher.poll(self._servers, 5 * self._patience.poll)
        failure = next(filter(None, map(_first_death, polls)), None)
        if failure is None:
            return result.model_copy(update={"log_tail": self._tail(self._servers[0])})
        cause = Check(name="launch", status="fail", message=failure.message, remedy=failure.remedy)
        changes = {"verdict": "fail", "checks": [*result.checks, cause], "log_tail": self._tail(failure.pod)}
        return result.model_copy(update=changes)

    def _tail(self, pod: str) -> str:
        return safe_to_log(self._watcher.log(pod, SERVER_CONTAINER, _TAIL_LINES))


def _first_death(servers: list[PodState]) -> _ServerFailedError | None:
    return next((_ServerFailedError(each.name, *death) for each in servers if (death := each.death())), None)
