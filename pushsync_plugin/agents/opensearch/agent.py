"""OpenSearch and Elasticsearch, through the bulk API with external versions."""

import re
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import orjson
from zope import schema

from pushsync_plugin.agents.base import AgentContext
from pushsync_plugin.agents.http import (
    HttpBatchAgent,
    IHttpBatchSettings,
    ILoginSettings,
    Reply,
    by_key,
)
from pushsync_plugin.agents.opensearch.index import VERSION, Index, Target, cause_of, failure_of
from pushsync_plugin.changes import (
    DELIVERED,
    Change,
    Held,
    Outcome,
    Outcomes,
    Probe,
    Refused,
    Unavailable,
)
from pushsync_plugin.errors import RecordError, SettingError
from pushsync_plugin.records import Record

_LONGEST_KEY = 512
_INDEX_NAME = re.compile(r'[^-_+.\\/*?"<>|,#:\s][^\\/*?"<>|,#:\s]*')
_RECORDS_FAULT = re.compile(
    r"(mapper_parsing|document_parsing|strict_dynamic_mapping|illegal_argument)_exception: "
    r"(?!no write index|only write ops)"
)
_HELD_VERSION = re.compile(r"current version \[(\d+)\]")
_WORTH_A_REQUEST = 100
_CLOCK_SKEW = 3600
_GRACE_FOR_SEARCHES = 2.0
_NDJSON = {"Content-Type": "application/x-ndjson"}
_STAMP = b'{"%b":%%d,' % VERSION.encode()
_GUESSED_READERS = (
    'The index treats "readers" as text, so filters on it would match wrongly and restricted '
    'records cannot go there. "pushsync rebuild" replaces it.'
)


def _is_index_name(name: str) -> bool:
    return bool(_INDEX_NAME.fullmatch(name)) and name == name.lower() and len(name.encode()) <= 200


class IOpenSearchSettings(IHttpBatchSettings, ILoginSettings):
    index = schema.TextLine(
        title="Index",
        description="The name to search under: lower case, such as site or indico-public.",
        constraint=_is_index_name,
    )
    api_key = schema.Password(
        title="API key", description="An encoded Elasticsearch API key.", required=False
    )


class OpenSearchAgent(HttpBatchAgent):
    title = "OpenSearch or Elasticsearch"
    schema = IOpenSearchSettings
    versioned = True

    def __init__(self, settings: Any, context: AgentContext) -> None:
        super().__init__(settings, context)
        self._index = Index(self.request, settings.index)
        self._target: Target | None = None

    @classmethod
    def check_settings(cls, settings: Any) -> None:
        super().check_settings(settings)
        if settings.api_key and (settings.token or settings.username):
            raise SettingError("api_key", 'Give only one of "api_key", "token" and "username".')

    def authorization(self) -> str | None:
        key = self.settings.api_key
        return f"ApiKey {key.strip()}" if key else super().authorization()

    def render(self, record: Record) -> bytes:
        if len(record.key.encode()) > _LONGEST_KEY:
            raise RecordError(f"Its key is longer than the {_LONGEST_KEY} bytes of an id.")
        return super().render(record)

    def push(self, changes: Sequence[Change]) -> Outcomes:
        half = len(changes) // 2
        if self._target is None or half < _WORTH_A_REQUEST:
            return super().push(changes)
        # The server indexes one request on one core for each shard, so two go at once.
        parts = changes[:half], changes[half:]
        with ThreadPoolExecutor(2, "pushsync-opensearch") as pool:
            first, second = map(by_key, pool.map(super().push, parts), parts)
        return first | second

    def send(self, changes: Sequence[Change]) -> Outcomes:
        target = self._target = self._target or self._index.prepare()
        unsafe = set()
        if not target.filters_readers:
            unsafe = {each.key for each in changes if each.record and not each.record.public}
            # What was there before may be public, so it must go.
            changes = [
                each._replace(record=None) if each.key in unsafe else each for each in changes
            ]
        outcomes = self._bulk(target, changes, versioned=True)
        each = by_key(outcomes, changes)
        taken = [change for change in changes if each[change.key] == DELIVERED]
        if taken and all(change.is_withdrawal for change in taken):
            # No document is left to tell a probe of this version.
            self._index.note_version(target, taken[0].version)
        if not unsafe or isinstance(outcomes, Refused):
            return outcomes
        return each | {key: Refused(_GUESSED_READERS) for key in unsafe if each[key] == DELIVERED}

    def test(self) -> str:
        name, target = self.settings.index, self._index.find()
        if target is None:
            return f'The server answers. The index "{name}" will be made by the first cycle.'
        with self._index.call("GET", f"{self._index.path}/_count").parsing() as answer:
            found = f'The index "{name}" holds {answer["count"]:,} documents.'
        if VERSION not in target.fields:
            return f"{found} Something else made it, and this agent will take it over."
        return found if target.filters_readers else f"{found} {_GUESSED_READERS}"

    def probe(self) -> Probe:
        target = self._target = self._index.prepare()
        return Probe(target.uuid, self._index.highest_version(target))

    def listing(self) -> Iterator[Held]:
        for key, source in self._index.documents():
            if source:
                source.pop(VERSION, None)
            yield Held(key, None if source is None else orjson.dumps(source))

    def begin_rebuild(self, token: str) -> "OpenSearchAgent":
        agent = type(self)(self.settings, self.context)
        agent._index = agent._index.successor(token)
        return agent

    def finish_rebuild(self, token: str) -> None:
        self._target = None
        grace = min(_GRACE_FOR_SEARCHES, self.settings.timeout / 2)
        self._index.give_way_to(self._index.successor(token), grace)

    def _bulk(self, target: Target, changes: Sequence[Change], versioned: bool) -> Outcomes:
        # Without this, a write to a deleted index would make a new one with a guessed mapping.
        guard = "" if target.name == self._index.alias else "&require_alias=true"
        path = f"{self._index.path}/_bulk?filter_path=errors,items.*.status,items.*.error{guard}"
        reply = self.request("POST", path, bulk_body(changes, versioned), _NDJSON)
        if reply.status == 413:
            return reply.outcome()
        if not reply.ok:
            raise failure_of(reply)
        with reply.parsing() as answer:
            if answer["errors"] is False and len(answer["items"]) == len(changes):
                return DELIVERED
            read = [
                (change, _outcome_of(reply, change, *item.values()))
                for change, item in zip(changes, answer["items"], strict=True)
            ]
        outcomes = {change.key: outcome for change, outcome in read if outcome}
        if any(isinstance(outcome, Unavailable) for outcome in outcomes.values()):
            self._target = None
        if versioned and (outranked := [change for change, outcome in read if not outcome]):
            forced = self._bulk(target, outranked, versioned=False)
            outcomes |= by_key(forced, outranked)
        return outcomes


def bulk_body(changes: Sequence[Change], versioned: bool = True) -> bytes:
    lines = []
    for change in changes:
        version = b',"version":%d,"version_type":"external"' % change.version if versioned else b""
        if change.record is None:
            lines.append(b'{"delete":{"_id":%b%b}}\n' % (orjson.dumps(change.key), version))
        else:
            lines.append(b'{"index":{"_id":%b%b}}\n' % (orjson.dumps(change.key), version))
            lines += _STAMP % change.version, change.payload[1:], b"\n"
    return b"".join(lines)


def _outcome_of(reply: Reply, change: Change, item: dict[str, Any]) -> Outcome | None:
    """None where the index holds a version from the future, which only another can have set."""
    status = item["status"]
    if "error" not in item and (status in (200, 201) or (status == 404 and change.is_withdrawal)):
        return DELIVERED
    cause = cause_of(item["error"])
    if status == 409 and (held := _HELD_VERSION.search(cause)):
        future = max(change.version, (time.time() + _CLOCK_SKEW) * 1e6)
        return None if int(held[1]) > future else DELIVERED
    if status == 400 and _RECORDS_FAULT.match(cause):
        return Refused(reply.quote(cause))
    return Unavailable(f"The index cannot be written (status {status}): {reply.quote(cause)}")
