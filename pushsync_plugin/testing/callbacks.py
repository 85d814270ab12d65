"""A callback route on loopback, for receivers that acknowledge later."""

import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from queue import SimpleQueue
from typing import Any


class CallbackRoute(HTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.arrived: SimpleQueue[tuple[str, bytes]] = SimpleQueue()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def url(self, ticket: str) -> str:
        return f"http://127.0.0.1:{self.server_port}/{ticket}"

    def close(self) -> None:
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    server: CallbackRoute

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.arrived.put((self.path.removeprefix("/"), body))
        self.send_response(204)
        self.end_headers()

    def log_message(self, format: str, *arguments: Any) -> None:
        return None
