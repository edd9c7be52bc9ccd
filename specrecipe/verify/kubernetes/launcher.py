"""Runs trials on a cluster, one after another and all on the same node."""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Self

from specrecipe.base.errors import NoVerdictError
from specrecipe.base.events import Note, OnEvent, Stage
from specrecipe.base.result import Result
from specrecipe.plan import Plan
from specrecipe.render.kubernetes.scratch import ScratchObjects
from specrecipe.render.probe_bundle import ProbeBundle, probe_bundle
from specrecipe.verify.kubernetes.cluster import Cluster
from specrecipe.verify.kubernetes.connection import connect
from specrecipe.verify.kubernetes.preflight import preflight
from specrecipe.verify.kubernetes.scratch import Scratch
from specrecipe.verify.kubernetes.switching import SwitchingObjects
from specrecipe.verify.kubernetes.trial import ClusterTrial
from specrecipe.verify.kubernetes.watcher import Patience
from specrecipe.verify.launcher import TimePass

PATIENCE = Patience()


class KubernetesLauncher:
    """Two nodes can differ in speed by more than speculation gains, so every launch uses the nodes of the first.

    `nodes` holds their names, by rank. A caller that resumes earlier work fills it in before measuring.
    """

    def __init__(
        self, kubeconfig: Path | None = None, context: str | None = None, namespace: str | None = None
    ) -> None:
        self._api, self._default_namespace = connect(kubeconfig, context)
        self._namespace = namespace
        self.nodes: dict[int, str] = {}
        self._current: Scratch | None = None
        self._closed = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """Also stops a launch that another thread is waiting on."""
        self._closed = True
        if scratch := self._current:
            scratch.remove()

    def measure(self, plan: Plan, baseline: Result | None, on_event: OnEvent) -> Result:
        with self._scratch(plan, baseline, on_event) as (scratch, bundle):
            objects = ScratchObjects(plan, bundle, scratch.name)
            return ClusterTrial(scratch, objects, self.nodes, PATIENCE, on_event).run(objects.probe)

    @contextmanager
    def switching(self, plan: Plan, on_event: OnEvent) -> Iterator[TimePass]:
        with self._scratch(plan, None, on_event) as (scratch, bundle):
            objects, numbers = SwitchingObjects(plan, bundle, scratch.name), itertools.count(1)
            trial = ClusterTrial(scratch, objects, self.nodes, PATIENCE, on_event)
            yield lambda asked: trial.run(partial(objects.timer, asked, next(numbers)))

    @contextmanager
    def _scratch(self, plan: Plan, baseline: Result | None, on_event: OnEvent) -> Iterator[tuple[Scratch, ProbeBundle]]:
        cluster = Cluster(self._api, self._namespace or plan.kubernetes.namespace or self._default_namespace)
        on_event(Stage(f"Checking namespace {cluster.namespace} at {cluster.address}"))
        preflight(cluster, plan, self.nodes.values(), on_event)
        bundle = probe_bundle(plan, baseline)
        for text in bundle.notes:
            on_event(Note(text))
        self._current = scratch = Scratch(cluster, plan.name)
        try:
            if self._closed:
                scratch.remove()
            yield scratch, bundle
        finally:
            self._remove(scratch, on_event)

    def _remove(self, scratch: Scratch, on_event: OnEvent) -> None:
        """A failure here must not take the place of the result, or of the error that ended the trial."""
        on_event(Stage(f"Removing {scratch.name}"))
        try:
            scratch.remove()
        except NoVerdictError as error:
            on_event(Note(f"{error.message} {error.remedy}"))
        self._current = None
