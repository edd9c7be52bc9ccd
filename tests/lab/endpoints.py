"""Which pods a Service would have sent traffic to, by the real EndpointSlice controller."""

import threading

from tests.lab.control_plane import wait_for


class EndpointHistory:
    """Follows the watch API, which shows changes too brief for polling.

    `history` has each set of ready pods' names in turn, from the one at entering.
    """

    def __init__(self, plane, namespace, service_name):
        self._plane = plane
        slices = f"/apis/discovery.k8s.io/v1/namespaces/{namespace}/endpointslices"
        self._path = f"{slices}?labelSelector=kubernetes.io/service-name={service_name}"
        self._history = []
        self._fault = None

    def __enter__(self):
        listing = self._plane.request("GET", self._path)
        self._slices = {each["metadata"]["name"]: each for each in listing["items"]}
        self._version = int(listing["metadata"]["resourceVersion"])
        self._record()
        self._watch = self._plane.watch(f"{self._path}&resourceVersion={self._version}")
        self._is_closing = False
        self._thread = threading.Thread(target=self._follow, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_):
        try:
            self._catch_up()
        finally:
            self._is_closing = True
            self._watch.close()
            self._thread.join()
        if self._fault:
            raise self._fault

    @property
    def history(self):
        if self._fault:
            raise self._fault
        return list(self._history)

    @property
    def now(self):
        return self.history[-1]

    @property
    def ever(self):
        return set().union(*self.history)

    def _catch_up(self):
        slices = self._plane.request("GET", self._path)["items"]
        latest = max((int(each["metadata"]["resourceVersion"]) for each in slices), default=0)
        wait_for(lambda: self._fault or self._version >= latest, "the watch to catch up", seconds=30)

    def _follow(self):
        try:
            for event in self._watch:
                self._apply(event["type"], event["object"])
            raise ConnectionError("the watch on EndpointSlices ended")
        except Exception as fault:
            self._fault = None if self._is_closing else fault

    def _apply(self, change, endpoint_slice):
        if change == "ERROR":
            raise ConnectionError(f"the watch on EndpointSlices failed: {endpoint_slice['message']}")
        metadata = endpoint_slice["metadata"]
        self._slices[metadata["name"]] = {} if change == "DELETED" else endpoint_slice
        self._record()
        self._version = int(metadata["resourceVersion"])

    def _record(self):
        ready = {
            endpoint["targetRef"]["name"]
            for each in self._slices.values()
            if any(port.get("port") for port in each.get("ports") or [])
            for endpoint in each.get("endpoints") or []
            if endpoint["conditions"].get("ready")
        }
        if [ready] != self._history[-1:]:
            self._history.append(ready)
