"""Retries, resuming and mirrors, against a server on loopback that drops connections."""

import hashlib
import io
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from spanqa import UserError
from spanqa.data import transfer
from spanqa.data.transfer import Download, fetch

CONTENT = bytes(range(256)) * 2048
SHA256, PART = hashlib.sha256(CONTENT).hexdigest(), 2**16


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        offset = int(self.headers.get("Range", "bytes=0-")[6:-1])
        self.server.requests.append((self.path, offset))
        if self.path == "/down":
            return self.send_error(503)
        body = CONTENT[offset:]
        if self.path == "/mirror.zip":
            with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
                archive.writestr("vectors.txt", CONTENT)
            body = file.getvalue()
        elif self.path == "/no-ranges":
            offset, body = 0, CONTENT
        self.send_response(206 if offset else 200)
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body[:PART] if self.path == "/flaky" else body)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(transfer, "RETRY_DELAYS_SECONDS", (0, 0))
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def test_a_dropped_connection_resumes_where_it_stopped(server, tmp_path):
    assert fetch(Download(f"{server.url}/flaky", 1, SHA256), tmp_path).read_bytes() == CONTENT
    assert [offset for _, offset in server.requests] == list(range(0, len(CONTENT), PART))


def test_a_server_without_ranges_starts_again(server, tmp_path):
    (tmp_path / f"{SHA256[:8]}.partial").write_bytes(CONTENT[:9])
    assert fetch(Download(f"{server.url}/no-ranges", 1, SHA256), tmp_path).read_bytes() == CONTENT


def test_the_mirror_follows_the_retries_and_its_copy_is_reused(server, tmp_path):
    with pytest.raises(UserError, match=r"Could not download \S+ \(503\)"):
        fetch(Download(f"{server.url}/down", 1, SHA256), tmp_path)
    mirror = Download(f"{server.url}/mirror.zip", 1, SHA256, member="vectors.txt")
    server.requests.clear()
    for _ in range(2):
        path = fetch(Download(f"{server.url}/down", 1, "0" * 64, mirror), tmp_path)
    assert zipfile.Path(path, "vectors.txt").read_bytes() == CONTENT
    assert [name for name, _ in server.requests] == ["/down", "/down", "/mirror.zip"]
