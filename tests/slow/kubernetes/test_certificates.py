"""A cluster's certificate is judged as kubectl judges it, on every Python."""

import json
import select
import shutil
import socket
import ssl
import subprocess
import threading
from contextlib import ExitStack, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import urllib3
from kubernetes.config import incluster_config

from specrecipe.base.errors import UsageError
from specrecipe.verify.kubernetes import connection
from specrecipe.verify.kubernetes.cluster import Cluster, UnreachableError

AUTHORITY = "basicConstraints = critical, CA:true\nkeyUsage = keyCertSign"
LOOPBACK = "subjectAltName = IP:127.0.0.1"
ISSUERS_AND_EXTENSIONS = {
    "ca": ("ca", AUTHORITY),
    "other-ca": ("other-ca", AUTHORITY),
    "intermediate": ("ca", AUTHORITY),
    "server": ("ca", LOOPBACK),
    "of-other-ca": ("other-ca", LOOPBACK),
    "of-intermediate": ("intermediate", LOOPBACK),
    "for-a-name": ("ca", "subjectAltName = DNS:cluster.test"),
    "client": ("ca", "extendedKeyUsage = clientAuth"),
}


@pytest.fixture(scope="module")
def pki(tmp_path_factory):
    """A folder of NAME.crt and NAME.key, without the key identifiers that older clusters lack."""
    if shutil.which("openssl") is None:
        pytest.skip("openssl is not on the PATH")
    folder = tmp_path_factory.mktemp("pki")
    for name, (issuer, extensions) in ISSUERS_AND_EXTENSIONS.items():
        (folder / "extensions").write_text(f"{extensions}\nauthorityKeyIdentifier = none\nsubjectKeyIdentifier = none")
        signer = f"-signkey {name}.key" if issuer == name else f"-CA {issuer}.crt -CAkey {issuer}.key -CAcreateserial"
        for command in (
            f"req -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name} -keyout {name}.key -out request",
            f"x509 -req -in request -extfile extensions {signer} -out {name}.crt",
        ):
            subprocess.run(["openssl", *command.split()], cwd=folder, check=True, capture_output=True)
    return folder


@pytest.fixture(autouse=True)
def strict_by_default(monkeypatch):
    """As from Python 3.13 on."""

    class StrictContext(ssl.SSLContext):
        def __init__(self, _protocol):
            self.verify_flags |= ssl.VERIFY_X509_STRICT

    monkeypatch.setattr(urllib3.util.ssl_, "SSLContext", StrictContext)


@pytest.fixture(autouse=True)
def no_proxy_from_the_environment(monkeypatch):
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)


class ApiServerOrProxy(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.heard.append(self.headers["Authorization"])
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b'{"items": []}')

    def do_CONNECT(self):
        self.server.heard.append(self.path)
        with socket.create_connection(("127.0.0.1", int(self.path.rpartition(":")[2]))) as far, suppress(OSError):
            self.send_response(200)
            self.end_headers()
            other_end = {self.connection: far, far: self.connection}
            while data := (ready := select.select(other_end, [], [])[0][0]).recv(2**16):
                other_end[ready].sendall(data)

    def log_message(self, *_):
        pass


@pytest.fixture
def serve(pki):
    with ExitStack() as stack:

        def start(certificate, clients_of=None):
            server = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), ApiServerOrProxy))
            server.heard, server.url = [], f"{'https' if certificate else 'http'}://127.0.0.1:{server.server_port}"
            if certificate:
                tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
                tls.load_cert_chain(pki / f"{certificate}.crt", pki / f"{certificate}.key")
                if clients_of:
                    tls.verify_mode = ssl.CERT_REQUIRED
                    tls.load_verify_locations(pki / f"{clients_of}.crt")
                server.socket = tls.wrap_socket(server.socket, server_side=True)
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
            stack.callback(server.shutdown)
            return server

        yield start


@pytest.fixture
def cluster_at(pki, tmp_path):
    def connect(server, settings=None, user=None, authority="ca"):
        trust = {"certificate-authority": str(pki / f"{authority}.crt")} if authority else {}
        kubeconfig = {
            "clusters": [{"name": "c", "cluster": {"server": server.url} | trust | (settings or {})}],
            "users": [{"name": "u", "user": user or {"token": "t0ken"}}],
            "contexts": [{"name": "one", "context": {"cluster": "c", "user": "u"}}],
        }
        (tmp_path / "config").write_text(json.dumps(kubeconfig))
        return Cluster(*connection.connect(tmp_path / "config", "one"))

    return connect


def test_a_strict_client_refuses_these_certificates(serve, pki):
    with pytest.raises(urllib3.exceptions.SSLError, match="Missing Authority Key Identifier"):
        urllib3.PoolManager(ca_certs=str(pki / "ca.crt"), retries=False).request("GET", serve("server").url)


@pytest.mark.parametrize(
    ("certificate", "authority", "settings"),
    [
        ("server", "ca", {}),
        ("of-intermediate", "intermediate", {}),
        ("for-a-name", "ca", {"tls-server-name": "cluster.test"}),
    ],
)
def test_a_certificate_without_key_identifiers_is_accepted(serve, cluster_at, certificate, authority, settings):
    assert cluster_at(serve(certificate), settings, authority=authority).nodes() == []


@pytest.mark.parametrize("proxied", [False, True], ids=["direct", "proxied"])
@pytest.mark.parametrize(
    ("certificate", "authority", "settings", "said"),
    [
        ("of-other-ca", "ca", {}, "unable to get local issuer"),
        ("server", None, {}, "unable to get local issuer"),
        ("server", "intermediate", {}, "unable to get local issuer"),
        ("for-a-name", "ca", {}, "IP address mismatch"),
        ("for-a-name", "ca", {"tls-server-name": "other.test"}, "Hostname mismatch"),
        ("server", "ca", {"tls-server-name": "server"}, "Hostname mismatch"),  # its common name
    ],
)
def test_another_authority_or_host_is_refused(serve, cluster_at, certificate, authority, settings, said, proxied):
    server, proxy = serve(certificate), {"proxy-url": serve(None).url} if proxied else {}
    with pytest.raises(UnreachableError, match=said):
        cluster_at(server, settings | proxy, authority=authority).nodes()
    assert server.heard == []


def test_the_systems_authorities_count_only_where_the_kubeconfig_names_none(serve, cluster_at, pki, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(pki / "other-ca.crt"))
    server = serve("of-other-ca")
    assert cluster_at(server, authority=None).nodes() == []
    with pytest.raises(UnreachableError, match="unable to get local issuer"):
        cluster_at(server).nodes()


def test_an_authority_that_is_no_certificate_is_wrong_usage(serve, cluster_at, pki):
    with pytest.raises(UsageError, match="cannot be used"):
        cluster_at(serve("server"), {"certificate-authority": str(pki / "ca.key")})


@pytest.mark.filterwarnings("ignore::urllib3.exceptions.InsecureRequestWarning")
def test_the_kubeconfig_may_turn_verification_off(serve, cluster_at):
    assert cluster_at(serve("for-a-name"), {"insecure-skip-tls-verify": True}, authority=None).nodes() == []


def test_a_client_certificate_is_presented(serve, cluster_at, pki):
    server = serve("server", clients_of="ca")
    user = {"client-certificate": str(pki / "client.crt"), "client-key": str(pki / "client.key")}
    assert cluster_at(server, user=user).nodes() == []
    with pytest.raises(UnreachableError):
        cluster_at(server).nodes()


@pytest.mark.parametrize("certificate", [None, "server"], ids=["http", "https"])
def test_a_proxy_carries_the_connection(serve, cluster_at, certificate):
    server, proxy = serve("server"), serve(certificate)
    assert cluster_at(server, {"proxy-url": proxy.url}).nodes() == []
    assert proxy.heard == [f"127.0.0.1:{server.server_port}"]


@pytest.mark.parametrize(("certificate", "said"), [("of-other-ca", "local issuer"), ("for-a-name", "mismatch")])
def test_a_proxy_of_another_authority_or_host_is_refused(serve, cluster_at, certificate, said):
    with pytest.raises(UnreachableError, match=said):
        cluster_at(serve("server"), {"proxy-url": serve(certificate).url}).nodes()


def test_a_pods_own_credentials_are_used(serve, pki, tmp_path, monkeypatch):
    server = serve("server")
    (tmp_path / "token").write_text("t0ken")
    (tmp_path / "namespace").write_text("own")
    monkeypatch.setattr(connection, "_OWN_NAMESPACE", tmp_path / "namespace")
    monkeypatch.setattr(incluster_config, "SERVICE_TOKEN_FILENAME", str(tmp_path / "token"))
    monkeypatch.setattr(incluster_config, "SERVICE_CERT_FILENAME", str(pki / "ca.crt"))
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "absent"))
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(server.server_port))
    assert Cluster(*connection.connect(None, None)).nodes() == []
    assert server.heard == ["bearer t0ken"]
