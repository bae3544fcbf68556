"""A web server on the loopback interface, for the tests of downloads."""

import http.server
import threading

import pytest


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        path = self.path.partition("?")[0]
        self.server.requests.append(path)
        if path not in self.server.files:
            return self.send_error(404)
        self.send_response(200)
        self.send_header("Content-Length", len(self.server.files[path]) + self.server.bytes_withheld)
        self.end_headers()
        self.wfile.write(self.server.files[path])

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Serves `files`, a dict from paths to bytes, at `url`. The hub's cache is an empty folder meanwhile."""
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as served:
        served.files, served.requests, served.bytes_withheld = {}, [], 0
        served.url = f"http://127.0.0.1:{served.server_port}"
        threading.Thread(target=served.serve_forever, args=[0.01]).start()
        yield served
        served.shutdown()
