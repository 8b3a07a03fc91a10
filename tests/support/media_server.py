"""A loopback HTTP server of fast, slow and hanging media."""

import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.media import create_image_bytes


class MediaServer(ThreadingHTTPServer):
    """Serves an image at /image. /hang serves it once `released` is set, and /slow/SECONDS is a delayed 404."""

    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.host = f"127.0.0.1:{self.server_port}"
        self.released = threading.Event()

    def create_media(self, path):
        return [{"url": f"http://{self.host}{path}"}]


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        is_missing = self.path.startswith("/slow/")
        if self.path != "/image":
            self.server.released.wait(float(self.path.removeprefix("/slow/")) if is_missing else None)
        body = b"" if is_missing else create_image_bytes()
        with suppress(ConnectionError):
            self.send_response(404 if is_missing else 200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, *_):
        """Silences the access log."""


@contextmanager
def serve_media():
    with MediaServer() as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server
        finally:
            server.released.set()
            server.shutdown()
