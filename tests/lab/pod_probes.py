"""A container's probes. Until one succeeds it is tried at every tick, so only failure takes its time."""

import http.client
import socket
import ssl
import subprocess
import threading
import time

_QUICK_ANSWER_SECONDS = 0.05


class Probes:
    """For one run of a container."""

    def __init__(self, container):
        self._startup, self._readiness, self._liveness = (
            _Probe(container, container.spec.get(f"{kind}Probe")) for kind in ("startup", "readiness", "liveness")
        )

    @property
    def started(self):
        return self._startup.verdict is True

    @property
    def ready(self):
        return self.started and self._readiness.verdict is True

    @property
    def demand_a_kill(self):
        return False in (self._startup.verdict, self._liveness.verdict)

    def check(self):
        if not self.started:
            self._startup.check()
        if self.started:
            self._readiness.check()
            self._liveness.check()


class _Probe:
    """`verdict` is None until the first success, or until failure has lasted long enough."""

    def __init__(self, container, spec):
        self._container, self._spec = container, spec
        self.verdict = None if spec else True
        self._created = self._next = time.monotonic()
        self._attempt = self._failing_since = None

    def check(self):
        """In a thread, so that a server that hangs does not hold up the node."""
        if self._spec and time.monotonic() >= self._next and not (self._attempt and self._attempt.is_alive()):
            self._attempt = threading.Thread(target=self._judge, daemon=True)
            self._attempt.start()
            self._attempt.join(_QUICK_ANSWER_SECONDS)

    def _judge(self):
        spec, began = self._spec, time.monotonic()
        if self._succeeds():
            self.verdict, self._failing_since = True, None
            self._next = began + spec["periodSeconds"] * self._container.node.patience
            return
        self._failing_since = self._failing_since or began
        patience = self._container.node.patience
        since = max(self._failing_since, self._created + spec.get("initialDelaySeconds", 0) * patience)
        if time.monotonic() - since >= spec["failureThreshold"] * spec["periodSeconds"] * patience:
            self.verdict = False

    def _succeeds(self):
        spec, timeout = self._spec, self._spec["timeoutSeconds"]
        try:
            if "exec" in spec:
                return self._container.execute(spec["exec"]["command"], timeout) == 0
            if "tcpSocket" in spec:
                socket.create_connection(("127.0.0.1", self._port(spec["tcpSocket"])), timeout).close()
                return True
            return 200 <= self._http_status(spec["httpGet"], timeout) < 400
        except (OSError, http.client.HTTPException, subprocess.TimeoutExpired):
            return False

    def _http_status(self, request, timeout):
        if request["scheme"] == "HTTPS":
            # A kubelet verifies no certificate either.
            tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
            connection = http.client.HTTPSConnection("127.0.0.1", self._port(request), timeout=timeout, context=tls)
        else:
            connection = http.client.HTTPConnection("127.0.0.1", self._port(request), timeout=timeout)
        try:
            connection.request("GET", request["path"])
            response = connection.getresponse()
            response.read()
            return response.status
        finally:
            connection.close()

    def _port(self, target):
        named = {port.get("name"): port["containerPort"] for port in self._container.spec.get("ports", [])}
        number = named.get(target["port"], target["port"])
        if isinstance(number, str):
            raise ConnectionError(f"the container has no port named {number}")
        return self._container.network.local_port(number)
