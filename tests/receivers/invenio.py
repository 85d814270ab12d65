"""A stand-in for Invenio's WebUpload, after modules/bibupload/lib in its tags v1.0.0 to v1.2.2."""

import io
import json
import re
import threading
import urllib.request
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from lxml import etree
from werkzeug.formparser import parse_form_data

from pushsync_plugin.testing import Receiver


class Invenio(Receiver):
    """Use it in a `with` block. Uploads wait in `queue` until `catch_up`, as for bibsched."""

    def __init__(self, version="1.2", collections=("*",)):
        self.version = version
        self.collections = collections
        self.stored = {}
        """External key -> {"245__a": [values]}, deleted records included."""
        self.files = []
        self.queue = []
        self.invalid = set()
        """Keys for which xmlmarclint rejects the whole file."""
        self.failing = set()
        """Keys on which bibupload fails."""
        self.canned = None
        """A status and body from something in front of Invenio."""
        self.loses_replies = False
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.invenio = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        self.settings = {"url": self.url}

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self._server.shutdown()
        self._server.server_close()

    @property
    def records(self):
        self.catch_up()
        return {key: r for key, r in self.stored.items() if "DELETED" not in r.get("980__c", ())}

    def content(self, key):
        return self.records[key]

    def holdings(self):
        return [(key, record["245__a"][0]) for key, record in self.records.items()]

    def outage(self):
        return self._with("collections", ())

    def refusing(self, key):
        return self._with("invalid", {key})

    def losing_replies(self):
        return self._with("loses_replies", True)

    @contextmanager
    def _with(self, name, value):
        before = getattr(self, name)
        setattr(self, name, value)
        yield
        setattr(self, name, before)

    def upload(self, user_agent, form, file):
        if not self.collections:
            return self._error(403, "Sorry, client IP 127.0.0.1 cannot use the service.")
        if not re.match("invenio_webupload|Invenio-.*", user_agent):
            return self._error(403, f"Sorry, the {user_agent} useragent cannot use the service.")
        if form.get("mode") != "-ir":
            return self._error(400, "Invalid upload mode.")
        if not file:
            return self._error(400, "Please specify file body to input.")
        self.files.append(file)
        records = [_parse(each) for each in re.findall(rb"<record.*?>.*?</record>", file, re.S)]
        if "*" not in self.collections and not all(map(self._may_touch, records)):
            return self._error(403, "Cannot submit such a file from this IP. (Wrong collection.)")
        if self.version == "1.0":
            self.queue.append((records, None, None))
            return 200, "[INFO] /opt/invenio/bin/bibupload -u batchupload -ir /tmp/upload"
        if not records or any(record["970__a"][0] in self.invalid for record in records):
            return self._error(400, "MARCXML is not valid.")
        url, nonce = form.get("callback_url"), form.get("nonce")
        self.queue.append((records, url, nonce))
        options = f" --callback-url {url} --nonce {nonce}" if url else ""
        return 200, f"[INFO] bibupload batchupload -ir /tmp/upload{options}"

    def catch_up(self):
        while self.queue:
            records, url, nonce = self.queue.pop(0)
            report = {"results": [self._store(record) for record in records], "nonce": nonce}
            if url:
                self.call_back(url, json.dumps(report).encode())

    def call_back(self, url, body):
        request = urllib.request.Request(url, body, {"Content-Type": "application/json"})
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request).close()

    def _store(self, record):
        key = record["970__a"][0]
        if key in self.failing:
            return {"recid": -1, "success": False, "error_message": "   Failed: DOI is not unique"}
        self.stored[key] = record
        return {"recid": list(self.stored).index(key) + 1, "success": True}

    def _may_touch(self, record):
        named = list(record.get("980__a", ()))
        if old := self.stored.get(record["970__a"][0]):
            named += old.get("980__a", ["the site's root collection"])
        return set(named) <= set(self.collections)

    def _error(self, status, message):
        return status if self.version == "1.2" else 200, f"[ERROR] {message}"


def _parse(text):
    record = {}
    for field in etree.fromstring(text).iter("datafield"):
        tag = f"{field.get('tag')}{field.get('ind1')}{field.get('ind2')}".replace(" ", "_")
        for subfield in field:
            record.setdefault(tag + subfield.get("code"), []).append(subfield.text)
    return record


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        invenio = self.server.invenio
        body = self.rfile.read(int(self.headers["Content-Length"]))
        _, form, files = parse_form_data(
            {
                "REQUEST_METHOD": "POST",
                "CONTENT_TYPE": self.headers["Content-Type"],
                "CONTENT_LENGTH": str(len(body)),
                "wsgi.input": io.BytesIO(body),
            }
        )
        if self.path != "/batchuploader/robotupload":
            status, text = 404, "<html>Page not found</html>"
        else:
            file = files["file"].read() if "file" in files else None
            status, text = invenio.canned or invenio.upload(self.headers["User-Agent"], form, file)
        if not invenio.loses_replies:
            self.send_response(status)
            self.send_header("Content-Length", str(len(text) + 1))
            self.end_headers()
            self.wfile.write(f"{text}\n".encode())

    def log_message(self, *arguments):
        pass
