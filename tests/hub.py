"""A Hugging Face hub on loopback, which serves folders."""

import hashlib
import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import unquote, urlsplit

import huggingface_hub
from huggingface_hub import constants, hf_api

COMMIT = "c" * 40


class _Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.do_GET()

    def do_GET(self):
        hub = self.server.hub
        path = unquote(urlsplit(self.path).path)
        route = r"(?:/api/models)?/([^/]+/[^/]+)(?:/(revision|tree|resolve)/([^/]+)/?(.*))?"
        name, kind, revision, file = re.fullmatch(route, path).groups()
        if hub.is_down:
            return self.reply(403)
        if name not in hub.models:
            return self.reply(404, {"X-Error-Code": "RepoNotFound"})
        if revision not in (None, "main", COMMIT):
            return self.reply(404, {"X-Error-Code": "RevisionNotFound"})
        folder = hub.models[name]
        files = [path for path in folder.rglob("*") if path.is_file()]
        sizes = {path.relative_to(folder).as_posix(): path.stat().st_size for path in files}
        if kind == "resolve":
            return self.send_file(folder / file, is_gated=name in hub.gated)
        if kind == "tree":
            content = [{"type": "file", "path": f, "size": sizes[f], "oid": COMMIT} for f in sizes]
        else:
            content = {"id": name, "sha": COMMIT, "siblings": [{"rfilename": f} for f in sizes]}
        return self.reply(200, body=json.dumps(content).encode())

    def send_file(self, path, is_gated):
        if is_gated:
            return self.reply(401, {"X-Error-Code": "GatedRepo"})
        if not path.exists():
            return self.reply(404, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": COMMIT})
        body = path.read_bytes()
        headers = {"X-Repo-Commit": COMMIT, "ETag": f'"{hashlib.sha1(body).hexdigest()}"'}
        return self.reply(200, headers, body)

    def reply(self, status, headers=None, body=b""):
        self.send_response(status)
        for name, value in {**(headers or {}), "Content-Length": len(body)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextmanager
def mock_hub(folder, monkeypatch):
    """Point the hub's client at an empty hub and cache. A test adds folders to `models`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.hub = SimpleNamespace(models={}, gated=set(), is_down=False, cache=folder / "hub")
        address = f"http://127.0.0.1:{server.server_port}"
        template = address + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(hf_api.api, "endpoint", address)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(server.hub.cache))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setenv("GALVAN_CACHE", str(folder / "bundles"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        huggingface_hub.close_session()
        thread = threading.Thread(target=server.serve_forever, args=[0.01])
        thread.start()
        try:
            yield server.hub
        finally:
            server.shutdown()
            thread.join()
