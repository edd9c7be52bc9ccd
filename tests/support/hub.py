"""As much of the Hugging Face hub as lock and init use, on loopback, for its refusals and its changes."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

from tests.support.checkpoints import checkpoint_files


class FakeHub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.commits = {}
        self.branches = {}
        self.tokens = {}  # the one that each gated repository wants
        self.status = None  # answers every request, if set
        self.requests = []
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()

    def publish(self, model, config, *shards, branch="main"):
        return self.publish_files(model, checkpoint_files(config, *shards), branch)

    def publish_files(self, model, files, branch="main"):
        commit = hashlib.sha1(repr((model, files)).encode()).hexdigest()
        self.commits[commit] = files
        self.branches.setdefault(model, {})[branch] = commit
        return commit

    def stop(self):
        self.shutdown()
        self.server_close()

    def answer(self, path, authorization):
        """The status, the hub's error code, and the body."""
        if self.status:
            return self.status, None, b"<html>Not a hub</html>"
        is_api = path.startswith("/api/models/")
        owner, name, *rest = map(unquote, path.removeprefix("/api/models").split("/")[1:])
        model = f"{owner}/{name}"
        if model not in self.branches:
            return 401, "RepoNotFound", b""
        revision = rest[1] if rest else "main"
        commit = self.branches[model].get(revision, revision)
        if commit not in self.commits:
            return 404, "RevisionNotFound", b""
        files = self.commits[commit]
        if is_api:
            info = {"id": model, "sha": commit, "siblings": [{"rfilename": file} for file in files]}
            return 200, None, json.dumps(info).encode()
        if model in self.tokens and authorization != f"Bearer {self.tokens[model]}":
            return 401, "GatedRepo", b""
        return (200, None, files[rest[2]]) if rest[2] in files else (404, "EntryNotFound", b"")


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append((self.path, self.headers["Range"]))
        status, code, body = self.server.answer(self.path, self.headers["Authorization"])
        self.send_response(status)
        if code:
            self.send_header("X-Error-Code", code)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass
