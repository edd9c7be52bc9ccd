"""The part of a kubelet's API that `kubectl logs` reaches through the API server."""

import ssl
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit


def serve_logs(node):
    class Logs(BaseHTTPRequestHandler):
        def do_GET(self):
            url = urlsplit(self.path)
            _, _, namespace, name, container_name = url.path.split("/")
            if (pod := node.pod(name, namespace)) is None:
                self.send_error(404)
                return
            container, query = pod.containers[container_name], parse_qs(url.query)
            log = container.previous_log if "previous" in query else container.log
            lines = log.read_bytes().splitlines(keepends=True)
            (tail,) = query.get("tailLines", [len(lines)])
            self.send_response(200)
            self.end_headers()
            with suppress(OSError):
                self.wfile.write(b"".join(lines[-int(tail) :]))

        def log_message(self, *_):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Logs)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(node.plane.certificate, node.plane.key)
    server.socket = tls.wrap_socket(server.socket, server_side=True)
    threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
    return server
