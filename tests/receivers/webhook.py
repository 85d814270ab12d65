"""A webhook receiver on loopback that verifies signatures and keeps what it is sent."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from standardwebhooks import Webhook, WebhookVerificationError

SECRET = "whsec_cHVzaHN5bmMtdGVzdC1zZWNyZXQtMDEyMzQ1Njc4OQ=="


class WebhookReceiver:
    """Use it in a `with` block. `records` maps each key to the record that it holds now."""

    def __init__(self, secret=SECRET, tls=None):
        self.secret = secret
        self.records = {}
        self.batches = []
        self.headers = []
        self.refused = set()
        """Keys for which a whole batch gets 422."""
        self.status = 204
        """Any but a 2xx is an outage."""
        self.loses_replies = False
        self.bad_signature_status = 401
        self.turned_away = 0
        self._lock = threading.Lock()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.receiver = self
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self._server.server_port}/hook"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self._server.shutdown()
        self._server.server_close()

    @property
    def settings(self):
        return {"url": self.url, "secret": self.secret or ""}

    def receive(self, body, headers):
        try:
            message = (
                Webhook(self.secret).verify(body, headers) if self.secret else json.loads(body)
            )
        except WebhookVerificationError:
            self.turned_away += 1
            return self.bad_signature_status
        with self._lock:
            self.headers.append(headers)
            if self.status >= 300:
                return self.status
            if any(entry["key"] in self.refused for entry in message["data"]):
                return 422
            self.batches.append(message)
            for entry in message["data"]:
                if entry["action"] == "upsert":
                    self.records[entry["key"]] = entry["record"]
                else:
                    self.records.pop(entry["key"], None)
        return self.status


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        receiver = self.server.receiver
        body = self.rfile.read(int(self.headers["Content-Length"]))
        status = receiver.receive(body, dict(self.headers))
        if receiver.loses_replies:
            self.close_connection = True
            return
        self.send_response(status)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *arguments):
        pass
