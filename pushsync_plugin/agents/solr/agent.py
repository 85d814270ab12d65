"""Sends records to Solr, whose own configuration ignores a change older than what it has."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from secrets import randbits
from typing import Any
from urllib.parse import urlsplit

import orjson
from zope import schema

from pushsync_plugin.agents.base import AgentContext
from pushsync_plugin.agents.http import (
    HttpBatchAgent,
    IHttpBatchSettings,
    ILoginSettings,
    Reply,
    RequestFailed,
)
from pushsync_plugin.agents.server_index import VERSION, is_lasting_name, lasting_name
from pushsync_plugin.agents.solr.server import SCHEMA, Cloud, Standalone
from pushsync_plugin.changes import DELIVERED, Change, Held, Outcomes, Probe, Refused
from pushsync_plugin.errors import RecordError
from pushsync_plugin.records import Record

# Two notes in the index, which no search finds, tell a probe what it needs.
_IDENTITY, _HIGHEST = "pushsync:identity", "pushsync:highest-version"
_NOTE = "pushsync_note"
_WITHDRAWN = {_NOTE: "true", "pushsync_keep_for": "+1HOUR"}
_PAGE = 500


class ISolrSettings(IHttpBatchSettings, ILoginSettings):
    index: str = schema.TextLine(
        title="Index",
        description="The name to search under, such as site. The agent makes the core or alias.",
        constraint=re.compile(r"\w[\w.-]{0,99}", re.ASCII).fullmatch,
    )
    shards: int = schema.Int(
        title="Shards", description="For a new collection in SolrCloud.", default=1, min=1
    )
    replicas: int = schema.Int(
        title="Replicas", description="Copies of each shard in SolrCloud.", default=1, min=1
    )


class SolrAgent(HttpBatchAgent):
    title = "Apache Solr"
    schema = ISolrSettings
    settings: ISolrSettings
    connection_fields = (*HttpBatchAgent.connection_fields, "shards", "replicas")
    versioned = True

    def __init__(self, settings: ISolrSettings, context: AgentContext) -> None:
        super().__init__(settings, context)
        self._name = settings.index
        self._first_index = lasting_name(settings.index, "")
        self._is_prepared = False

    @classmethod
    def destination(cls, settings: ISolrSettings, context: AgentContext) -> str:
        return f"{settings.url.rstrip('/').removesuffix('/solr')}/solr/{settings.index}"

    def render(self, record: Record) -> bytes:
        if record.key in (_IDENTITY, _HIGHEST):
            raise RecordError("Its key is one that the agent keeps for itself.")
        return super().render(record)

    def send(self, changes: Sequence[Change]) -> Outcomes:
        if not self._is_prepared:
            self.probe()
        documents = [_document(change) for change in changes]
        documents.append(_note(_HIGHEST, max(change.version for change in changes)))
        try:
            self._call("POST", f"{self._name}/update?softCommit=true", documents)
        except RequestFailed as failure:
            if failure.status in (400, 413):
                return Refused(str(failure))
            raise
        return DELIVERED

    def test(self) -> str:
        if not self._exists():
            return f'Solr answers. The index "{self._name}" will be made by the first cycle.'
        with self._select({"q": "*:*", "rows": 0}).parsing() as answer:
            return f'The index "{self._name}" holds {answer["response"]["numFound"]:,} documents.'

    def probe(self) -> Probe:
        if not self._exists():
            self._server.create(self._first_index, self._name)
        notes = self._notes()
        if _IDENTITY not in notes:
            self._call("POST", f"{self._name}/update", [_note(_IDENTITY, randbits(52))])
            notes = self._notes()
        self._is_prepared = True
        return Probe(str(notes[_IDENTITY]), notes.get(_HIGHEST, 0))

    def listing(self) -> Iterator[Held]:
        if not self._exists():
            return
        query = {"q": "*:*", "sort": "id asc", "rows": _PAGE, "fl": "id,record"}
        cursor, last = "*", None
        while cursor != last:
            with self._select(query | {"cursorMark": cursor}).parsing() as page:
                cursor, last = page["nextCursorMark"], cursor
                found = page["response"]["docs"]
            yield from (Held(each["id"], each.get("record", "{}").encode()) for each in found)

    def begin_rebuild(self, token: str) -> "SolrAgent":
        agent = type(self)(self.settings, self.context)
        agent._first_index = lasting_name(self._name, token)
        if self._server.indexes().get(self._name) != agent._first_index:
            agent._name = agent._first_index
        return agent

    def finish_rebuild(self, token: str) -> None:
        new = lasting_name(self._name, token)
        if self._server.indexes().get(self._name) != new:
            self._server.point(self._name, new)
        self.drop_rebuilds()

    def drop_rebuilds(self) -> None:
        indexes = self._server.indexes()
        for name, index in indexes.items():
            if is_lasting_name(name, self._name) and index != indexes.get(self._name):
                self._server.delete(name)

    @cached_property
    def _server(self) -> Standalone | Cloud:
        with self._call("GET", "admin/info/system").parsing() as answer:
            if answer["mode"] == "solrcloud":
                return Cloud(self._call, self.settings.shards, self.settings.replicas)
            return Standalone(self._call)

    def _exists(self) -> bool:
        """Whether the index is there. It is an error if it has another schema."""
        try:
            with self._call("GET", f"{self._name}/schema/name").parsing() as answer:
                found = answer["name"]
        except RequestFailed as failure:
            if failure.status == 404 and self._name not in self._server.indexes():
                return False
            raise
        if found != SCHEMA:
            raise RequestFailed(
                f'"{self._name}" has the schema "{found}", not ours, so set "index" to a name '
                "that is not in use, and the agent will make it."
            )
        return True

    def _notes(self) -> dict[str, int]:
        path = f"{self._name}/get?ids={_IDENTITY},{_HIGHEST}&fl=id,{VERSION}"
        with self._call("GET", path).parsing() as answer:
            return {each["id"]: each[VERSION] for each in answer["response"]["docs"]}

    def _select(self, parameters: dict[str, Any]) -> Reply:
        return self._call("POST", f"{self._name}/select", {"params": parameters})

    def _call(self, method: str, path: str, body: Any = None) -> Reply:
        """A reply that is a success, or else RequestFailed."""
        kind = "application/octet-stream" if isinstance(body, bytes) else "application/json"
        content = body if body is None or isinstance(body, bytes) else orjson.dumps(body)
        root = "" if urlsplit(self.settings.url).path.strip("/") else "solr/"
        reply = self.request(method, root + path, content, {"Content-Type": kind})
        if reply.ok:
            return reply
        if reply.status == 404 and path.startswith(f"{self._name}/"):
            raise RequestFailed(f'Solr has no core or collection "{self._name}".', status=404)
        if reply.status == 404:
            raise reply.failure('set "url" to where Solr is, such as http://HOST:8983/solr.')
        try:
            raise reply.failure(orjson.loads(reply.body)["error"]["msg"])
        except (ValueError, LookupError, TypeError):
            raise reply.failure() from None


def _document(change: Change) -> dict[str, Any]:
    stamp = {"id": change.key, VERSION: change.version}
    if (record := change.record) is None:
        return stamp | _WITHDRAWN
    fields = {"type": record.type, "title": record.title, "readers": record.readers}
    return stamp | fields | {"record": change.payload.decode()}


def _note(name: str, number: int) -> dict[str, Any]:
    return {"id": name, VERSION: number, _NOTE: "true"}
