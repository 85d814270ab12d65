"""The index behind an alias: making it, taking over another's, reading it and swapping it."""

import re
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from hashlib import blake2b
from secrets import token_hex
from typing import Any, NamedTuple
from urllib.parse import quote

import orjson

from pushsync_plugin.agents.http import Reply, RequestFailed

VERSION = "pushsync_version"

_EXACT = {"type": "keyword"}
_TEXT = {"type": "text"}
_DATE = {"type": "date", "ignore_malformed": True}
_NAME = _TEXT | {"fields": {"keyword": _EXACT | {"ignore_above": 256}}}
_LABEL = _EXACT | {"ignore_above": 2048}
_FIELDS = {
    "key": _EXACT,
    "type": _EXACT,
    "title": _NAME,
    "description": _TEXT,
    "text": _TEXT,
    "url": _LABEL,
    "path": {"properties": {"key": _LABEL, "title": _NAME, "type": _LABEL}},
    "start": _DATE,
    "end": _DATE,
    "modified": _DATE,
    "location": _NAME,
    "people": {"properties": {"name": _NAME, "affiliation": _NAME, "role": _LABEL}},
    "keywords": _NAME,
    "language": _LABEL,
    "file": {
        "properties": {
            "name": _NAME,
            "mime_type": _LABEL,
            "size": {"type": "long"},
            "digest": _LABEL,
        }
    },
    "readers": _EXACT,
    "extra": {"type": "object", "dynamic": False},
    VERSION: {"type": "long"},
}
# A deletion holds off a late, older request only for as long as its version is remembered.
_LONG_MEMORY = {"index.gc_deletes": "1h"}
_FOLDING = {"tokenizer": "standard", "filter": ["lowercase", "asciifolding"]}
_DEFINITION = {
    "settings": _LONG_MEMORY | {"analysis": {"analyzer": {"default": _FOLDING}}},
    "mappings": {"dynamic": False, "properties": _FIELDS},
}
_MOST_COPIED = 10_000
_PAGE = 500
_LARGEST_PAGE = 250_000_000
_JSON = {"Content-Type": "application/json"}


class Target(NamedTuple):
    """The index that a name leads to."""

    name: str
    uuid: str
    fields: dict[str, Any]
    notes: dict[str, Any]

    @property
    def filters_readers(self) -> bool:
        return self.fields.get("readers", _EXACT).get("type") == "keyword"


class Index:
    def __init__(self, request: Callable[..., Reply], alias: str, fixed_name: str = "") -> None:
        self._request = request
        self._fixed_name = fixed_name
        self.alias = alias
        self.path = quote(alias)

    def call(self, method: str, path: str, body: Any = None, **options: Any) -> Reply:
        """A reply that is a success, or else RequestFailed."""
        content = None if body is None else orjson.dumps(body)
        reply = self._request(method, path, content, _JSON, **options)
        if not reply.ok:
            raise failure_of(reply)
        return reply

    def find(self) -> Target | None:
        reply = self._request("GET", self.path)
        if reply.status == 404 and b"index_not_found_exception" in reply.body:
            return None
        if not reply.ok:
            raise failure_of(reply)
        with reply.parsing() as indexes:
            targets = [
                Target(
                    name,
                    index["settings"]["index"]["uuid"],
                    dict(index["mappings"].get("properties", {})),
                    dict(index["mappings"].get("_meta", {})),
                )
                for name, index in indexes.items()
            ]
            if len(targets) > 1:
                raise RequestFailed(f'"{self.alias}" names several indexes, and must name one.')
            return targets[0]

    def prepare(self) -> Target:
        """The index, made or made fit if need be."""
        target = self.find()
        if (
            target
            and VERSION in target.fields
            and (target.filters_readers or VERSION in target.notes)
        ):
            return target
        if target is None:
            self._create(aliases={self.alias: {"is_write_index": True}})
        elif not self._replace_if_guessed(target):
            self._extend(target)
        if made := self.find():
            return made
        raise RequestFailed(f'The index "{self.alias}" was deleted as soon as it was made.')

    def highest_version(self, target: Target) -> int:
        query = {"size": 0, "aggs": {"highest": {"max": {"field": VERSION}}}}
        self._refresh(self.path)
        path = f"{self.path}/_search?allow_partial_search_results=false"
        with self.call("POST", path, query).parsing() as answer:
            held = answer["aggregations"]["highest"]["value"] or 0
            return int(max(held, target.notes.get(VERSION, 0)))

    def note_version(self, target: Target, version: int) -> None:
        target.notes[VERSION] = max(version, target.notes.get(VERSION, 0))
        self.call("PUT", f"{self.path}/_mapping", {"_meta": target.notes})

    def documents(self) -> Iterator[tuple[str, dict[str, Any] | None]]:
        """Ids and sources at one moment. A scroll needs no field that a stray document may lack."""
        if self.find() is None:
            return
        self._refresh(self.path)
        path = f"{self.path}/_search?scroll=10m"
        query: dict[str, Any] = {"size": _PAGE, "sort": ["_doc"], "track_total_hits": True}
        seen = 0
        try:
            while True:
                reply = self.call("POST", path, query, largest_reply=_LARGEST_PAGE)
                with reply.parsing() as page:
                    path, query = (
                        "_search/scroll",
                        {"scroll": "10m", "scroll_id": page["_scroll_id"]},
                    )
                    hits = [(hit["_id"], hit.get("_source")) for hit in page["hits"]["hits"]]
                    shards, seen = page["_shards"], seen + len(hits)
                    short = not hits and seen < page["hits"]["total"]["value"]
                    if short or page["timed_out"] or shards["successful"] < shards["total"]:
                        raise RequestFailed(f'Only a part of "{self.alias}" could be listed.')
                if not hits:
                    return
                yield from hits
        finally:
            if "scroll_id" in query:
                with suppress(RequestFailed):
                    self.call("DELETE", path, {"scroll_id": query["scroll_id"]})

    def successor(self, token: str) -> "Index":
        name = self._name(blake2b(token.encode(), digest_size=6).hexdigest())
        return Index(self._request, f"{name}-writes", name)

    def give_way_to(self, successor: "Index", grace: float) -> None:
        new = successor._fixed_name
        self._refresh(quote(new))
        with self.call("GET", f"{quote(self._name(''))}*/_alias").parsing() as indexes:
            ours = {
                name: index["aliases"]
                for name, index in indexes.items()
                if re.fullmatch("[0-9a-f]{12}(-writes)?", name.removeprefix(self._name("")))
            }
        old = self.find()
        moving = [self._release(old)] if old and old.name != new else []
        staged = [{"remove": {"index": new, "alias": successor.alias}}]
        self._point_to(new, moving + staged if successor.alias in ours.get(new, ()) else moving)
        if moving:
            time.sleep(grace)  # A search that is under way fails if its index is deleted.
        # Also the indexes of rebuilds that were given up, which may hold withdrawn records.
        for name in ours.keys() - {new}:
            self.call("DELETE", quote(name))

    def _name(self, suffix: str) -> str:
        return f"{self.alias}-pushsync-{suffix}"

    def _create(self, **parts: Any) -> str:
        name = self._fixed_name or self._name(token_hex(6))
        reply = self._request("PUT", quote(name), orjson.dumps(_DEFINITION | parts), _JSON)
        if b"resource_already_exists_exception" in reply.body:
            if parts:
                self._point_to(name, [])
        elif not reply.ok:
            raise failure_of(reply)
        return name

    def _replace_if_guessed(self, target: Target) -> bool:
        """A write to a deleted index makes one with a guessed mapping, which cannot be mended."""
        if target.fields and target.filters_readers:
            return False
        self._refresh(self.path)
        with self.call("GET", f"{self.path}/_count").parsing() as answer:
            count = int(answer["count"])
        if count > (_MOST_COPIED if target.fields else 0):
            return False
        name = self._create()
        try:
            if count:
                copying = {"source": {"index": target.name}, "dest": {"index": name}}
                self.call("POST", "_reindex?refresh=true", copying)
        except RequestFailed as failure:
            self.call("DELETE", quote(name))
            if failure.status in (400, 403) or failure.unanswered:
                return False
            raise
        self._point_to(name, [self._release(target)])
        return True

    def _extend(self, target: Target) -> None:
        missing = {name: field for name, field in _FIELDS.items() if name not in target.fields}
        self.call("PUT", f"{self.path}/_settings", _LONG_MEMORY)
        mapping = {"properties": missing, "_meta": {VERSION: 0} | target.notes}
        self.call("PUT", f"{self.path}/_mapping", mapping)

    def _release(self, old: Target) -> dict[str, Any]:
        """Frees the alias's name, which for an index of that very name means deleting it."""
        if old.name == self.alias:
            return {"remove_index": {"index": old.name}}
        return {"remove": {"index": old.name, "alias": self.alias}}

    def _point_to(self, name: str, together_with: list[Any]) -> None:
        add = {"add": {"index": name, "alias": self.alias, "is_write_index": True}}
        self.call("POST", "_aliases", {"actions": [*together_with, add]})

    def _refresh(self, path: str) -> None:
        with self.call("POST", f"{path}/_refresh").parsing() as answer:
            if answer["_shards"]["failed"]:
                raise RequestFailed(f'A part of "{self.alias}" is out of service.')


def cause_of(error: Any) -> str:
    """The server's error object in a line."""
    if not isinstance(error, dict):
        return str(error)
    deeper = f" ({cause_of(error['caused_by'])})" if "caused_by" in error else ""
    return f"{error.get('type')}: {error.get('reason')}{deeper}"


def failure_of(reply: Reply) -> RequestFailed:
    try:
        return reply.failure(cause_of(orjson.loads(reply.body)["error"]))
    except (ValueError, LookupError, TypeError, RecursionError):
        return reply.failure()
