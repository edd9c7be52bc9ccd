"""A real Kubernetes control plane on loopback: etcd, API server, scheduler, controller manager.

There is no kubelet, which would change the machine's kernel settings; `tests.lab.node` stands in.
"""

import http.client
import json
import secrets
import socket
import ssl
import subprocess
import time
from contextlib import ExitStack, suppress

import pytest
import urllib3

from tests.lab.cluster_programs import install_kubernetes

CONTROLLERS = "deployment,replicaset,job,serviceaccount,garbagecollector,disruption,resourcequota,endpointslice"


def free_ports(count):
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.socket()) for _ in range(count)]
        for each in sockets:
            each.bind(("127.0.0.1", 0))
        return [each.getsockname()[1] for each in sockets]


def wait_for(condition, what, seconds=120):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds} s for {what}")
        time.sleep(0.1)
    return value


class Watch:
    """The events of one watch, as they come. Another thread may close it."""

    def __init__(self, connection):
        self._connection, self._socket = connection, connection.sock
        self._response = connection.getresponse()
        if self._response.status != 200:
            raise ConnectionError(self._response.read().decode())

    def __iter__(self):
        try:
            yield from map(json.loads, self._response)
        finally:
            self._connection.close()

    def close(self):
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)


class ControlPlane:
    def __init__(self, folder):
        self.folder = folder
        self.programs = install_kubernetes()
        self.certificate, self.key = folder / "tls.crt", folder / "tls.key"
        self._etcd_port, self._peer_port, self._port = free_ports(3)
        self.url = f"https://127.0.0.1:{self._port}"
        self._token = secrets.token_hex(16)
        self.kubeconfig = self.write_kubeconfig("admin", self._token)
        self._processes = {}
        # Kept open: stand-in nodes poll, and a handshake for each call would cost more than the call.
        self._pool = urllib3.HTTPSConnectionPool(
            "127.0.0.1", self._port, ca_certs=str(self.certificate), maxsize=8, timeout=60, retries=False
        )

    def start(self):
        self._write_credentials()
        self._start_etcd()
        self._start_api_server()
        self._wait_until_served("/readyz")
        common = {"kubeconfig": self.kubeconfig, "secure-port": 0, "leader-elect": "false"}
        common |= {"bind-address": "127.0.0.1", "kube-api-qps": 200, "kube-api-burst": 200}
        self._spawn("kube-scheduler", common)
        self._spawn("kube-controller-manager", common | {"controllers": CONTROLLERS})
        self._wait_until_served("/api/v1/namespaces/default/serviceaccounts/default")

    def stop(self):
        self._pool.close()
        for process in reversed(self._processes.values()):
            process.kill()
            process.wait()

    def write_kubeconfig(self, user, token, namespace="default"):
        cluster = {"server": self.url, "certificate-authority": str(self.certificate)}
        context = {"cluster": "lab", "user": user, "namespace": namespace}
        path = self.folder / f"kubeconfig-{user}-{namespace}"
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "lab", "cluster": cluster}],
            "users": [{"name": user, "user": {"token": token}}],
            "contexts": [{"name": "lab", "context": context}],
            "current-context": "lab",
        }
        path.write_text(json.dumps(config))
        return path

    @property
    def kubectl_command(self):
        return [self.programs / "kubectl", f"--kubeconfig={self.kubeconfig}", f"--cache-dir={self.folder}/kubectl"]

    def kubectl(self, *args, stdin=None, check=True):
        command = [*self.kubectl_command, *args]
        done = subprocess.run(command, input=stdin, capture_output=True, text=True, check=False)
        assert not (check and done.returncode), done.stderr
        return done

    def request(self, method, path, body=None):
        """One call as the administrator: far quicker than kubectl. None where nothing is found."""
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = {"Authorization": f"Bearer {self._token}", "Content-Type": kind}
        try:
            response = self._pool.request(method, path, None if body is None else json.dumps(body), headers=headers)
        except urllib3.exceptions.HTTPError as error:
            raise ConnectionError(f"{method} {path}: {error}") from None
        text = response.data.decode()
        if response.status == 404:
            return None
        if response.status >= 400:
            raise ConnectionError(f"{method} {path}: {text}")
        return json.loads(text) if text.startswith("{") else text

    def watch(self, path_with_query):
        tls = ssl.create_default_context(cafile=self.certificate)
        connection = http.client.HTTPSConnection("127.0.0.1", self._port, context=tls)
        path = f"{path_with_query}&watch=true&timeoutSeconds=86400"
        connection.request("GET", path, headers={"Authorization": f"Bearer {self._token}"})
        return Watch(connection)

    def items(self, resource, namespace):
        return self.request("GET", f"/api/v1/namespaces/{namespace}/{resource}")["items"]

    def create_namespace(self, level="baseline"):
        """A new namespace that enforces this Pod Security level, and warns by it."""
        labels = {f"pod-security.kubernetes.io/{mode}": level for mode in ("enforce", "warn")}
        metadata = {"generateName": "test-", "labels": labels}
        name = self.request("POST", "/api/v1/namespaces", {"metadata": metadata})["metadata"]["name"]
        self._wait_until_served(f"/api/v1/namespaces/{name}/serviceaccounts/default")
        return name

    def _write_credentials(self):
        subject = ["-subj", "/CN=loopback", "-addext", "subjectAltName=IP:127.0.0.1"]
        files = ["-keyout", self.key, "-out", self.certificate]
        request = ["req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "2", *subject, *files]
        subprocess.run([self.programs / "openssl", *request], check=True, capture_output=True)
        (self.folder / "tokens.csv").write_text(f"{self._token},admin,admin,system:masters\n")

    def _start_etcd(self):
        clients, peers = (f"http://127.0.0.1:{port}" for port in (self._etcd_port, self._peer_port))
        flags = {
            "data-dir": self.folder / "etcd-data",
            "listen-client-urls": clients,
            "advertise-client-urls": clients,
            "listen-peer-urls": peers,
            "initial-advertise-peer-urls": peers,
            "initial-cluster": f"default={peers}",
            "unsafe-no-fsync": "true",
        }
        self._spawn("etcd", flags)

    def _start_api_server(self):
        flags = {
            "etcd-servers": f"http://127.0.0.1:{self._etcd_port}",
            "bind-address": "127.0.0.1",
            "advertise-address": "127.0.0.1",
            "secure-port": self._port,
            "endpoint-reconciler-type": "none",
            "tls-cert-file": self.certificate,
            "tls-private-key-file": self.key,
            "token-auth-file": self.folder / "tokens.csv",
            "anonymous-auth": "false",
            "authorization-mode": "RBAC",
            "service-account-issuer": self.url,
            "service-account-key-file": self.key,
            "service-account-signing-key-file": self.key,
            "service-cluster-ip-range": "10.96.0.0/16",
            "kubelet-preferred-address-types": "InternalIP",
            # Without kubelets nothing would lift the not-ready taint from a new node.
            "disable-admission-plugins": "TaintNodesByCondition",
        }
        self._spawn("kube-apiserver", flags)

    def _spawn(self, program, flags):
        command = [self.programs / program, *(f"--{key}={value}" for key, value in flags.items())]
        with (self.folder / f"{program}.log").open("w") as log:
            self._processes[program] = subprocess.Popen(command, stdout=log, stderr=log, cwd=self.folder)

    def _wait_until_served(self, path):
        def served():
            for program, process in self._processes.items():
                if process.poll() is not None:
                    log = (self.folder / f"{program}.log").read_text()
                    raise RuntimeError(f"{program} stopped:\n{log[-3000:]}")
            try:
                return self.request("GET", path)
            except OSError:
                return None

        wait_for(served, path, seconds=300)


@pytest.fixture(scope="session")
def control_plane(tmp_path_factory):
    plane = ControlPlane(tmp_path_factory.mktemp("control-plane"))
    try:
        plane.start()
        yield plane
    finally:
        plane.stop()
