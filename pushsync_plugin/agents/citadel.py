"""Citadel, which is CERN Search and the engine behind Indico's search box.

It takes one record a call and picks the ids itself. An id that the ledger remembers may be
missing, after a lost reply, or another record's, after the server was reset. So before a record
is changed, its copies are looked up by key, a hundred keys to a search.
"""

import re
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, pairwise
from typing import Any, NamedTuple
from urllib.parse import urlencode

import orjson
from zope import schema

from pushsync_plugin.agents import citadel_documents as documents
from pushsync_plugin.agents.base import AgentContext
from pushsync_plugin.agents.http import HttpAgent, IHttpSettings, Reply, RequestFailed
from pushsync_plugin.changes import (
    DELIVERED,
    Change,
    Delivered,
    Held,
    Outcome,
    Outcomes,
    Refused,
    Unavailable,
)
from pushsync_plugin.errors import SettingError, describe
from pushsync_plugin.fields import ByteSize, Seconds, Words
from pushsync_plugin.records import File, Record

_JSON = {"Content-Type": "application/json", "Accept": "application/json"}
_GONE = (404, 410)
_KEYS_IN_A_SEARCH = 100
_MOST_HITS = 10_000
_PAGE = 500
_LARGEST_PAGE = 250_000_000
_FAILURES_OF_AN_OUTAGE = 10
_SOME_FILE = "?"
# The server's database cannot store this character, and answers 500 to it.
_NUL = re.compile(rb"(\\\\)|\\u0000")
_OFFICE_FILES = "doc docx key odp ods odt pdf pps ppt pptx rtf tex txt wdp xls xlsm xlsx"


class ICitadelSettings(IHttpSettings):
    token = schema.Password(title="Token", description="The API token that Indico's search uses.")
    threads = schema.Int(
        title="Parallel requests",
        description="Citadel takes one record a request.",
        default=8,
        min=1,
        max=64,
    )
    file_extensions = Words(
        title="Files to upload",
        description='Extensions of the attachments whose text is indexed, or "*" for all.',
        default=tuple(_OFFICE_FILES.split()),
    )
    max_file_size = ByteSize(
        title="Largest file",
        description="A larger attachment is indexed without its text.",
        default=10 * 2**20,
        min=0,
        max=200_000_000,
    )
    search_lag = Seconds(
        title="Search lag",
        description="Seconds until Citadel's search shows what was written.",
        default=2.0,
        min=0.0,
        max=60.0,
    )


class _Copy(NamedTuple):
    """One document of a key. A ledger keeps its number and file as `NUMBER:DIGEST`."""

    number: str
    kind: str | None
    file: str = ""

    @classmethod
    def of(cls, document: Mapping[str, Any]) -> "_Copy":
        file = _SOME_FILE if "file" in document else ""
        return cls(str(int(document["control_number"])), documents.kind_in(document), file)

    @property
    def remote_id(self) -> str:
        return f"{self.number}:{self.file}" if self.file else self.number


class CitadelAgent(HttpAgent):
    title = "Citadel (CERN Search), for Indico's search box"
    schema = ICitadelSettings
    connection_fields = (*HttpAgent.connection_fields, "threads", "search_lag")

    def __init__(self, settings: Any, context: AgentContext) -> None:
        super().__init__(settings, context)
        self._last_unseen_write = time.monotonic()

    @classmethod
    def check_settings(cls, settings: Any) -> None:
        super().check_settings(settings)
        for field in ("extra", "start", "end", "modified"):
            if field in settings.omit:
                raise SettingError("omit", f'Indico\'s search fails on records with no "{field}".')

    def render(self, record: Record) -> bytes:
        root = self.settings.url.rstrip("/")
        payload = orjson.dumps(documents.as_document(record, root, self.settings.omit))
        return _NUL.sub(rb"\1", payload) if b"\\u0000" in payload else payload

    def push(self, changes: Sequence[Change]) -> Outcomes:
        try:
            copies = self._look_up(changes)
        except RequestFailed as failure:
            return Unavailable(str(failure), failure.retry_after)
        outcomes: dict[str, Outcome] = {}
        failures: list[RequestFailed] = []
        waiting = iter(changes)

        def settle(change: Change) -> None:
            try:
                outcomes[change.key] = self._apply(change, copies.get(change.key, []))
            except RequestFailed as failure:
                failures.append(failure)
                outcomes[change.key] = failure.outcome()

        def work() -> None:
            while not _is_outage(failures) and (change := next(waiting, None)):
                settle(change)

        # The first goes alone, so that a receiver that is down is asked only once.
        if first := next(waiting, None):
            settle(first)
        with ThreadPoolExecutor(self.settings.threads, "pushsync-citadel") as pool:
            workers = [pool.submit(work) for _ in changes[1 : self.settings.threads + 1]]
        for worker in workers:
            worker.result()
        if not failures:
            return outcomes
        self._last_unseen_write = time.monotonic()
        unsent = Unavailable(str(failures[-1]), failures[-1].retry_after)
        return outcomes | {change.key: unsent for change in waiting}

    def test(self) -> str:
        total, _ = self._search("", 1)
        # Anyone may search. An empty record is checked for its token, and then always refused.
        reply = self.request("POST", "api/records/", b"{}", _JSON)
        if reply.status != 400:
            raise reply.failure()
        return f"Citadel accepts the token, and shows it {total:,} records."

    def listing(self) -> Iterator[Held]:
        self._last_unseen_write = time.monotonic()
        self._let_search_catch_up()
        for document in chain(
            self._numbered("type:attachment", leave_out=["_data.content"]),
            self._numbered("NOT type:attachment", leave_out=[]),
        ):
            if key := documents.key_in(document):
                yield Held(key, orjson.dumps(document), _Copy.of(document).number)

    def same(self, held: bytes, payload: bytes) -> bool:
        return documents.as_sent(orjson.loads(held)) == documents.as_sent(orjson.loads(payload))

    def _look_up(self, changes: Sequence[Change]) -> dict[str, list[_Copy]]:
        if any(change.in_doubt and not change.remote_id for change in changes):
            self._let_search_catch_up()
        keys = [c.key for c in changes if c.remote_id or c.in_doubt or c.known or c.is_withdrawal]
        copies = defaultdict(list)
        for start in range(0, len(keys), _KEYS_IN_A_SEARCH):
            query = documents.query_for(keys[start : start + _KEYS_IN_A_SEARCH])
            for document in self._search(query, _MOST_HITS, ["_data.*", "category_path"])[1]:
                copies[documents.key_in(document) or ""].append(_Copy.of(document))
        return copies

    def _let_search_catch_up(self) -> None:
        due = self._last_unseen_write + self.settings.search_lag
        while time.monotonic() < due and self.context.may_send():
            time.sleep(0.02)

    def _apply(self, change: Change, found: list[_Copy]) -> Outcome:
        copies = self._with_remembered(change, found)
        if change.record is None:
            for copy in copies:
                self._delete(copy)
            return DELIVERED
        kind, file = documents.kind_of(change.record), self._file_of(change.record)
        # Replacing would leave the document in its old type's index, or keep an old file's text.
        kept = next((c for c in copies if c.kind == kind and (file or not c.file)), None)
        for copy in copies:
            if copy is not kept:
                self._delete(copy)
        if kept:
            reply = self.request("PUT", f"api/record/{kept.number}", change.payload, _JSON)
        if not kept or reply.status in _GONE:
            kept, reply = None, self.request("POST", "api/records/", change.payload, _JSON)
        if reply.blames_records:
            return Refused(reply.explain(), kept.remote_id if kept else None)
        if not reply.ok:
            failure = reply.failure()
            # The server commits before it indexes, so a create that failed may yet show up.
            failure.unanswered |= reply.status in (409, 500)
            raise failure
        written = _Copy.of(_document_in(reply))
        copy = kept or written
        if file and copy.file != file.digest:
            return self._upload(copy, file)
        return Delivered(copy.remote_id)

    def _with_remembered(self, change: Change, found: list[_Copy]) -> list[_Copy]:
        """The copies of a key, with the one that the ledger names first if it is really one."""
        number, _, file = (change.remote_id or "").partition(":")
        if not number.isdecimal():
            return found
        own = next((copy for copy in found if copy.number == number), None)
        if own is None:
            reply = self.request("GET", f"api/record/{number}", headers=_JSON)
            if reply.status in _GONE or documents.key_in(_document_in(reply)) != change.key:
                return found
            own = _Copy.of(_document_in(reply))
        if change.in_doubt and change.known and own.kind == "attachment":
            file = _SOME_FILE
        return [own._replace(file=file or own.file), *(c for c in found if c.number != number)]

    def _delete(self, copy: _Copy) -> None:
        reply = self.request("DELETE", f"api/record/{copy.number}", largest_reply=0)
        if reply.status not in (204, *_GONE):
            raise reply.unexpected() if reply.ok else reply.failure()

    def _file_of(self, record: Record) -> File | None:
        file, settings = record.file, self.settings
        if not file or "file" in settings.omit or documents.kind_of(record) != "attachment":
            return None
        endings = tuple(f".{each.lstrip('*.').lower()}" for each in settings.file_extensions)
        wanted = "*" in settings.file_extensions or file.name.lower().endswith(endings)
        return file if wanted and 0 < file.size <= settings.max_file_size else None

    def _upload(self, copy: _Copy, file: File) -> Outcome:
        unsure = copy._replace(file=_SOME_FILE).remote_id
        try:
            with file.open() as stream:
                content = stream.read(self.settings.max_file_size)
        except Exception as error:
            return Refused(f"Its file cannot be read: {describe(error)}", unsure)
        path = f"api/record/{copy.number}/files/attachment"
        try:
            reply = self.request("PUT", path, content, {"Content-Type": "application/octet-stream"})
            if reply.blames_records:
                return Refused(f"Its file was not taken. {reply.explain()}", unsure)
            reply.json()
        except RequestFailed as failure:
            failure.remote_id = unsure
            raise
        return Delivered(copy._replace(file=file.digest).remote_id)

    def _search(
        self, query: str, size: int, leave_out: Sequence[str] = ()
    ) -> tuple[int, list[dict[str, Any]]]:
        terms = {"q": query, "size": size, "access": documents.OWNER, "exclude": leave_out}
        path = f"api/records/?{urlencode(terms, doseq=True)}"
        reply = self.request("GET", path, headers=_JSON, largest_reply=_LARGEST_PAGE)
        with reply.parsing() as answer:
            hits = answer["hits"]
            return int(hits["total"]), [_checked(hit["metadata"]) for hit in hits["hits"]]

    def _numbered(
        self,
        scope: str,
        leave_out: Sequence[str],
        prefix: str = "",
        low: str = "0",
        high: str = "a",
    ) -> Iterator[dict[str, Any]]:
        """Search has no stable order and a last hit, so ranges are cut until each is one page."""
        query = f'control_number:["{low}" TO "{high}"}} AND {scope}'
        total, page = self._search(query, _PAGE, leave_out)
        if total <= len(page):
            yield from page
            return
        if len(prefix) > 18:
            raise RequestFailed("Citadel's search does not narrow down by control number.")
        bounds = [low, *(f"{prefix}{digit}" for digit in range(1, 10)), high]
        for digit, (start, end) in enumerate(pairwise(bounds)):
            yield from self._numbered(scope, leave_out, f"{prefix}{digit}", start, end)


def _document_in(reply: Reply) -> dict[str, Any]:
    with reply.parsing() as answer:
        return _checked(answer["metadata"])


def _checked(document: dict[str, Any]) -> dict[str, Any]:
    """Read now what is read later, so that a malformed reply fails as the receiver's fault."""
    _Copy.of(document)
    documents.key_in(document)
    return document


def _is_outage(failures: list[RequestFailed]) -> bool:
    """A 500 may be the doing of one record, which must not hold up all the others."""
    return len(failures) >= _FAILURES_OF_AN_OUTAGE or any(f.status != 500 for f in failures)
