"""The objects of one launch: created under a unique name, and removed whatever happens."""

import secrets
import threading
import time

from specrecipe.base.errors import NoVerdictError
from specrecipe.render.kubernetes.metadata import Object, derived_name
from specrecipe.render.kubernetes.scratch import SCRATCH_LABEL
from specrecipe.verify.kubernetes.cluster import Cluster, UnreachableError

_REMOVAL_SECONDS = 180
_POLL_SECONDS = 0.25
_OUTAGES_WAITED_OUT = 5


class Scratch:
    """`remove` may be called from another thread than `create`, and more than once."""

    def __init__(self, cluster: Cluster, recipe_name: str) -> None:
        self.cluster = cluster
        self.name = derived_name(recipe_name, f"trial-{secrets.token_hex(4)}", limit=50)
        self._asked_for: list[tuple[str, str]] = []
        self._removed = False
        self._lock = threading.Lock()

    def create(self, body: Object) -> str:
        name = str(body["metadata"]["name"])
        with self._lock:
            self.check_open()
            # Noted first: a call that is interrupted may have taken effect all the same.
            self._asked_for.append((body["kind"], name))
            self.cluster.create(body)
        return name

    def check_open(self) -> None:
        if self._removed:
            raise NoVerdictError("The launch was stopped.")

    def remove(self) -> None:
        """Returns when the pods are gone, since the next launch needs their GPUs."""
        with self._lock:
            self._removed = True
        try:
            self._delete_and_wait()
        except NoVerdictError as error:
            raise NoVerdictError(
                f"The scratch objects {self.name} may be left behind. {error.message}",
                f"The pods free their GPUs at their deadline. To remove them now: kubectl delete "
                f"-n {self.cluster.namespace} {self._kinds()} -l {SCRATCH_LABEL}={self.name}",
            ) from None

    def _delete_and_wait(self) -> None:
        deadline, outages = time.monotonic() + _REMOVAL_SECONDS, 0
        while time.monotonic() < deadline:
            try:
                if not self._delete_remaining():
                    return
            except UnreachableError:
                outages += 1
                if outages > _OUTAGES_WAITED_OUT:
                    raise
            time.sleep(_POLL_SECONDS * 2**outages)
        raise NoVerdictError(f"They are still terminating after {_REMOVAL_SECONDS} s.")

    def _delete_remaining(self) -> bool:
        """False once there is nothing left."""
        remaining = self._remaining()
        for found in remaining:
            if "deletionTimestamp" not in found["metadata"]:
                self.cluster.delete(found)
        return bool(remaining)

    def _remaining(self) -> list[Object]:
        found = (self.cluster.read(kind, name) for kind, name in reversed(self._asked_for))
        return [each for each in found if each and self._owns(each)]

    def _owns(self, found: Object) -> bool:
        return bool(found["metadata"].get("labels", {}).get(SCRATCH_LABEL) == self.name)

    def _kinds(self) -> str:
        return ",".join(sorted({kind.lower() for kind, _ in self._asked_for}))
