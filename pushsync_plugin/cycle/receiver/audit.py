"""Compares a receiver, or failing that the ledger, with what the host shows now."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field
from itertools import islice

from pushsync_plugin.agents.base import DataSyncAgent
from pushsync_plugin.changes import ADDED, CHANGED, Held
from pushsync_plugin.cycle.agents import Scope
from pushsync_plugin.cycle.looking.views import Sighting, Verdict, Viewer
from pushsync_plugin.host import Host
from pushsync_plugin.storage.agenda import LOAD, WHOLE_SITE
from pushsync_plugin.storage.agent import StoredAgent
from pushsync_plugin.storage.ledger import HELD, NOTED, PENDING, Entry

MISSING, STALE, FORBIDDEN = KINDS = ("missing", "stale", "forbidden")
KEYS_SHOWN = 1_000
_PAGE = 500

Copies = list[tuple[str, str | None]]


@dataclass
class AuditReport:
    started: float
    source: str
    """Either "receiver", or "ledger" where the receiver cannot be listed."""
    repaired: bool = False
    checked: int = 0
    counts: dict[str, int] = field(default_factory=lambda: dict.fromkeys(KINDS, 0))
    missing: list[str] = field(default_factory=list)
    stale: list[str] = field(default_factory=list)
    forbidden: list[str] = field(default_factory=list)
    failed: int = 0
    """Records that differ, and that the list of failed records accounts for."""
    error: str = ""

    @property
    def differences(self) -> int:
        return sum(self.counts.values())

    def __str__(self) -> str:
        counts = ", ".join(f"{count:,} {kind}" for kind, count in self.counts.items())
        text = f"Checked {self.checked:,} records: {counts}."
        if self.failed:
            text += f" {self.failed:,} more are listed as failed."
        if self.source == "ledger":
            text += " This receiver cannot be listed, so the host was compared with the ledger."
        return text


class Audit:
    """It only reads, a page at a time, so that a job can send between the pages."""

    def __init__(self, host: Host, stored: StoredAgent, agent: DataSyncAgent) -> None:
        self._host = host
        self._agent = agent
        self._state = state = stored.state
        self._scope = Scope.of(stored.configuration)
        self._viewer = Viewer(self._scope, agent, state)
        self._listing = agent.listing()
        self._version = state.progress.version
        self.report = AuditReport(host.now(), "ledger" if self._listing is None else "receiver")

    def steps(self) -> Iterator[Copies]:
        """After each page, the keys that need mending, with the receiver's ids."""
        # The keys seen go to a temporary file, so that memory stays flat.
        with closing(sqlite3.connect("")) as seen:
            seen.execute("CREATE TABLE seen (key TEXT PRIMARY KEY) WITHOUT ROWID")
            listing = iter(self._ledger_listing() if self._listing is None else self._listing)
            while copies := list(islice(listing, _PAGE)):
                page = {held.key: held for held in copies}
                insert = "INSERT OR IGNORE INTO seen VALUES (?)"
                twice = {c.key for c in copies if not seen.execute(insert, (c.key,)).rowcount}
                with self._host.snapshot() as snapshot:
                    _, sightings = self._viewer.look(snapshot, dict.fromkeys(page, LOAD))
                yield self._judge(sightings, page, twice)
            cursor = None
            while True:
                with self._host.snapshot() as snapshot:
                    keys, cursor = snapshot.walk(None, cursor, _PAGE)
                    query = f"SELECT key FROM seen WHERE key IN ({','.join('?' * len(keys))})"
                    unseen = set(keys).difference(row[0] for row in seen.execute(query, keys))
                    _, sightings = self._viewer.look(snapshot, dict.fromkeys(sorted(unseen), LOAD))
                yield self._judge(sightings, {}, set())
                if cursor is None:
                    return

    def _ledger_listing(self) -> Iterator[Held]:
        cursor = None
        while True:
            keys, cursor = self._state.ledger.walk(WHOLE_SITE, cursor, _PAGE)
            entries = [(key, self._state.ledger.get(key)) for key in keys]
            yield from (Held(key) for key, entry in entries if entry and entry.state != NOTED)
            if cursor is None:
                return

    def _judge(self, sightings: list[Sighting], listed: dict[str, Held], twice: set[str]) -> Copies:
        to_mend, report = [], self.report
        for sighting in sightings:
            key = sighting.key
            held, entry = listed.get(key), self._state.ledger.get(key)
            report.checked += bool(held or sighting.record)
            if entry and entry.version > self._version:
                continue  # It was sent while the audit ran.
            kind = self._held_wrongly(sighting, held, entry) if held else _absent(sighting, entry)
            kind = kind or (STALE if key in twice else None)
            if kind in (MISSING, STALE) and key in self._state.failures:
                report.failed += 1
            elif kind:
                report.counts[kind] += 1
                if report.counts[kind] <= KEYS_SHOWN:
                    getattr(report, kind).append(key)
                to_mend.append((key, held.remote_id if held else None))
        return to_mend

    def _held_wrongly(self, sighting: Sighting, held: Held, entry: Entry | None) -> str | None:
        if sighting.verdict is Verdict.BEFORE_START:
            return None
        if sighting.verdict is Verdict.BROKEN:
            return STALE
        if sighting.record is None:
            kept = sighting.verdict is Verdict.GONE and not self._scope.wants_removals
            return None if kept else FORBIDDEN
        if CHANGED not in sighting.events:
            return None
        if held.payload is None:
            sure = entry is not None and entry.state in (HELD, PENDING)
            return None if entry and sure and entry.fingerprint == sighting.fingerprint else STALE
        try:
            same = self._agent.same(held.payload, self._agent.render(sighting.record))
        except Exception:
            return STALE  # What cannot be rendered or read back is not shown to be right.
        return None if same else STALE


def _absent(sighting: Sighting, entry: Entry | None) -> str | None:
    if sighting.verdict is Verdict.BROKEN:
        return MISSING
    if sighting.verdict is not Verdict.WANTED:
        return None
    expected = entry.state != NOTED if entry else ADDED in sighting.events
    return MISSING if expected else None
