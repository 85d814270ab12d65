"""A stand-in for Citadel 1.8 with its Indico indexes, written from the server's source.

It needs only the standard library. Run this file to serve it as a process of its own.
"""

import base64
import json
import re
import socket
import socketserver
import subprocess
import sys
import threading
import time
import zlib
from collections import Counter, defaultdict, deque
from http.client import HTTPConnection
from urllib.parse import parse_qs, urlsplit

TOKEN = "citadel-test-token"

# The JSON schemas give the types, and the strict mappings refuse every other field.
_DATE = re.compile(r"\d{4}-\d\d-\d\d(T\d\d:\d\d:\d\d(\.\d{1,9})?(Z|[+-]\d\d:\d\d)?)?")
_PERSON = {"name": str, "affiliation": str}
_TEXT = {"title": str, "site": str}
_LOCATION = {"venue_name": str, "room_name": str, "address": str}
_TALK = _TEXT | {"description": str, "persons": [_PERSON], "location": _LOCATION}
_MATERIAL = _TEXT | {"content": str, "persons": _PERSON}
_ANY = {
    "$schema": str,
    "_access": {right: [str] for right in ("owner", "read", "update", "delete")},
    "type": str,
    "url": str,
    "event_id": int,
    "category_id": int,
    "category_path": [{"id": int, "title": str, "url": str}],
}
_TIMED = _ANY | {"start_dt": _DATE, "end_dt": _DATE}
_ATTACHED = _ANY | {"contribution_id": int, "subcontribution_id": int, "modified_dt": _DATE}
_SLOT = _TIMED | {"_data": _TALK, "contribution_id": int, "duration": int}
_INDEXES = {
    "events": _TIMED | {"_data": _TALK | {"keywords": [str]}, "type_format": str},
    "contributions": _SLOT | {"type_format": str},
    "subcontributions": _SLOT | {"subcontribution_id": int},
    "notes": _ATTACHED | {"_data": _MATERIAL, "note_id": int, "session_id": int},
    "attachments": _ATTACHED
    | {"_data": _MATERIAL | {"filename": str}}
    | {"type_format": str, "attachment_id": int, "folder_id": int},
}
_SCHEMA = re.compile(r".*/schemas/indico/(\w+)_v1\.0\.0\.json")
_ITEM = re.compile(r"/api/record/(\d+)(/files/attachment)?")
_TOKENS = re.compile(r'[\w.]+:\["\w*" TO "\w*"\}|[\w.]+:\([^)]*\)|[()]|[^\s()]+')


def fault_in(value, shape, where="the record"):
    if type(shape) is dict and type(value) is dict:
        for name, each in value.items():
            if name not in shape:
                return f"mapping set to strict, {name} is not allowed in {where}"
            if type(each) is not shape[name] and (fault := fault_in(each, shape[name], name)):
                return fault
        return None
    if type(shape) is list and type(value) is list:
        return next(filter(None, (fault_in(each, shape[0], where) for each in value)), None)
    fits = type(value) is str and _DATE.fullmatch(value) if shape is _DATE else type(value) is shape
    return None if fits else f"{where} has the wrong type"


def _index_of(document):
    match = _SCHEMA.fullmatch(str(document.get("$schema")))
    return match and match[1]


class _Search:
    """What search shows. A document that changes its index stays in the old one too."""

    def __init__(self):
        self.unseen = deque()
        self.documents = {}
        self._terms = defaultdict(set)

    def find(self, query):
        while self.unseen and self.unseen[0][0] <= time.monotonic():
            _, place, document = self.unseen.popleft()
            for term in self._terms_of(self.documents.pop(place, None)):
                self._terms[term].discard(place)
            for term in self._terms_of(document):
                self._terms[term].add(place)
            if document:
                self.documents[place] = document
        places = self._either(deque(_TOKENS.findall(query))) if query else self.documents
        return [self.documents[place] for place in places]

    @staticmethod
    def _terms_of(document):
        if not document:
            return []
        exact = [(name, str(v)) for name, v in document.items() if name.endswith(("_id", "type"))]
        access = document["_access"].items()
        return exact + [(f"_access.{right}", name) for right, names in access for name in names]

    def _either(self, tokens):
        found = self._both(tokens)
        while tokens and tokens.popleft() == "OR":
            found = found | self._both(tokens)
        return found

    def _both(self, tokens):
        found = self._clause(tokens)
        while tokens and tokens[0] not in ("OR", ")"):
            if tokens[0] == "AND":
                tokens.popleft()
            found = found & self._clause(tokens)
        return found

    def _clause(self, tokens):
        token = tokens.popleft()
        if token == "(":
            return self._either(tokens)
        if token == "NOT":
            return self.documents.keys() - self._clause(tokens)
        field, _, wanted = token.rpartition(":")
        everything = self.documents.items()
        if wanted.startswith("["):
            low, high = wanted.split('"')[1::2]
            return {place for place, each in everything if low <= each[field] < high}
        if field:
            words = wanted.strip("()").split(" OR ")
            if len(words) == 1:
                return self._terms[field, words[0]]
            return set().union(*(self._terms[field, word] for word in words))
        text = {place: json.dumps(each["_data"], ensure_ascii=False) for place, each in everything}
        return {place for place in text if wanted.lower() in text[place].lower()}


class _Client:
    token = TOKEN

    @property
    def settings(self):
        return {"url": self.url, "token": self.token, "search_lag": self.lag}

    def count(self):
        return self._get("/stand-in/count")

    def held(self):
        """Each control number's document."""
        return self._get("/stand-in/documents")

    def _get(self, path):
        connection = HTTPConnection(urlsplit(self.url).netloc)
        try:
            connection.request("GET", path)
            return json.load(connection.getresponse())
        finally:
            connection.close()


class Citadel(_Client):
    """Served by threads of this process, within a `with` block."""

    def __init__(self, lag=0.0):
        self.lag = lag
        self.heeds_access = True
        """False for a token outside ADMIN_VIEW_ACCESS_GROUPS, or with CERN_SEARCH_USE_EGROUPS."""
        self.calls = Counter()
        self.before = lambda method, path, body: None
        """May return a status to answer with, in place of doing the request."""
        self.loses_reply = lambda method, path: False
        self.reset()
        self._lock = threading.Lock()
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.citadel = self
        self.url = f"http://127.0.0.1:{self._server.server_address[1]}/"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self._server.shutdown()
        self._server.server_close()

    def reset(self):
        self.documents, self.files, self._search, self._last = {}, {}, _Search(), 0

    def search(self, query="", access=()):
        """The documents that someone with these identifiers finds."""
        rights = set(access)
        return [
            each
            for each in self._search.find(query)
            if not each["_access"].get("read")
            or any(not rights.isdisjoint(names) for names in each["_access"].values())
        ]

    def answer(self, method, target, headers, body):
        path, _, query = target.partition("?")
        if status := self.before(method, path, body):
            return status, {"message": "A fault was planted."}
        known = headers.get("authorization") == f"Bearer {self.token}"
        with self._lock:
            if path.startswith("/stand-in/"):
                return 200, len(self.documents) if path.endswith("count") else dict(self.documents)
            if (method, path) == ("GET", "/api/records/"):
                self.calls["search"] += 1
                return self._list(parse_qs(query), known and self.heeds_access)
            item = _ITEM.fullmatch(path)
            if not item and (method, path) != ("POST", "/api/records/"):
                return 404, {"message": "The requested URL was not found."}
            if item and item[1] not in self.documents:
                return 410 if int(item[1]) <= self._last else 404, {"message": "No such PID."}
            if not known:
                return 401, {"message": "Not authorized."}
            self.calls["upload" if item and item[2] else method] += 1
            if item and item[2]:
                return self._upload(item[1], body)
            if method == "GET":
                return 200, {"id": item[1], "metadata": self.documents[item[1]]}
            if method == "DELETE":
                self.files.pop(item[1], None)
                self._index(item[1], self.documents.pop(item[1]), gone=True)
                return 204, None
            if headers.get("content-type") != "application/json":
                return 415, {"message": "Unsupported media type."}
            return self._write(item and item[1], body)

    def _write(self, number, body):
        document = json.loads(body)
        access = document.get("_access", {})
        if not (document.get("_data") and all(map(access.get, ("owner", "update", "delete")))):
            return 400, {"message": "Missing field _access or _data"}
        index = _index_of(document)
        if index not in _INDEXES or rb"\u0000" in body.replace(rb"\\", b""):
            return 500, {"message": "Internal server error."}
        if fault := fault_in(document, _INDEXES[index]):
            return 400, {"message": fault}
        status = 200 if number else 201
        if not number:
            self._last += 1
            number = str(self._last)
        document["control_number"] = number
        if index == "attachments":
            document |= {"_bucket": f"b{number}", "_bucket_content": f"c{number}"}
        self.documents[number] = document
        self._index(number, document)
        return status, {"id": number, "metadata": document}

    def _upload(self, number, body):
        if "_bucket" not in self.documents[number]:
            return 404, {"message": "Bucket does not exist."}
        if not body:
            return 400, {"message": "Validation error."}
        self.files[number] = body
        self._index(number, self.documents[number])
        return 200, {"key": "attachment", "size": len(body)}

    def _index(self, number, document, gone=False):
        if number in self.files:
            data = document["_data"] | {"content": self.files[number].decode(errors="replace")}
            document = document | {"_data": data, "file": "attachment", "collection": "Other"}
        due, place = time.monotonic() + self.lag, (_index_of(document), number)
        self._search.unseen.append((due, place, None if gone else document))

    def _list(self, terms, heeds_access):
        one = {name: values[0] for name, values in terms.items()}
        size, page = int(one.get("size", 10)), int(one.get("page", 1))
        if size * page > 10_000:
            return 400, {"message": "Maximum number of 10000 results have been reached."}
        access = one.get("access", "")
        if "access_gz" in one:
            access = zlib.decompress(base64.b64decode(one["access_gz"])).decode()
        found = self.search(one.get("q", ""), access.split(",") if heeds_access else ())
        if "type" in terms:
            found = [each for each in found if each["type"] in terms["type"]]
        hits = [
            {"metadata": _without(each, terms.get("exclude", ())), "highlight": {}}
            for each in found[size * (page - 1) : size * page]
        ]
        return 200, {"hits": {"total": len(found), "hits": hits}, "aggregations": {}}


def _without(document, names):
    data = document["_data"].items() if "_data.*" not in names else ()
    document = document | {"_data": {k: v for k, v in data if f"_data.{k}" not in names}}
    return {name: value for name, value in document.items() if name not in names}


class _Server(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 128


class _Handler(socketserver.StreamRequestHandler):
    """http.server would cost more than the client that is being measured."""

    disable_nagle_algorithm = True

    def handle(self):
        citadel = self.server.citadel
        while line := self.rfile.readline():
            method, target, _ = line.decode().split()
            headers = {}
            while header := self.rfile.readline().strip():
                name, _, value = header.decode().partition(":")
                headers[name.lower()] = value.strip()
            body = self.rfile.read(int(headers.get("content-length", 0)))
            # nginx hands uWSGI the query twice, the headers, and a dozen short variables.
            head = 2 * len(target) + sum(len(n) + len(v) + 9 for n, v in headers.items()) + 300
            status, answer = (
                (502, {}) if head > 4096 else citadel.answer(method, target, headers, body)
            )
            if citadel.loses_reply(method, target):
                self.connection.shutdown(socket.SHUT_RDWR)
                return
            content = b"" if answer is None else json.dumps(answer).encode()
            head = b"HTTP/1.1 %d -\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n"
            self.wfile.write(head % (status, len(content)) + content)


class CitadelProcess(_Client):
    """Served by a process of its own, within a `with` block."""

    lag = 0

    def __enter__(self):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self._process = subprocess.Popen([sys.executable, __file__], text=True, **pipes)
        self.url = self._process.stdout.readline().strip()
        return self

    def __exit__(self, *error):
        self._process.communicate()


if __name__ == "__main__":
    with Citadel() as served:
        print(served.url, flush=True)
        sys.stdin.read()
