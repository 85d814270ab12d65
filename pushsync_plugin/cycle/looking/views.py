"""What one snapshot of the host shows of each key: rights first, then scope, then content."""

from collections.abc import Mapping
from dataclasses import replace
from enum import Enum
from functools import lru_cache
from typing import Any, NamedTuple

from xxhash import xxh3_64_intdigest

from pushsync_plugin.agents.base import DataSyncAgent
from pushsync_plugin.cycle.agents import Scope, standing_of
from pushsync_plugin.errors import describe
from pushsync_plugin.host import Snapshot
from pushsync_plugin.records import ANONYMOUS, PUBLIC, Facts, Failure, Record, flaw_of
from pushsync_plugin.storage.agenda import ADMIT, LOAD, OPENED
from pushsync_plugin.storage.agent import RunningState
from pushsync_plugin.storage.ledger import IN_DOUBT, LEAVING, UNKNOWN, UNSEEN

_BLANK = Record("", "")


class Verdict(Enum):
    WANTED = "wanted"
    BROKEN = "broken"
    """Readable, but it cannot be loaded."""
    UNDECIDED = "undecided"
    """Its rights cannot be decided."""
    GONE = "gone"
    CONTAINER = "container"
    UNREADABLE = "unreadable"
    OUT_OF_SCOPE = "out of scope"
    BEFORE_START = "before start"
    """The agent started from now, and the record has not changed since."""
    PASSED = "passed"
    """Readable and not compared: only its rights were asked for, or it is outside the dates."""


class Sighting(NamedTuple):
    key: str
    reasons: int
    verdict: Verdict
    facts: Facts | None = None
    exposure: int = UNKNOWN
    record: Record | None = None
    fingerprint: int = UNKNOWN
    events: frozenset[str] = frozenset()
    problem: str = ""


class Viewer:
    """Looks at the host as one agent."""

    def __init__(self, scope: Scope, agent: DataSyncAgent, state: RunningState) -> None:
        self._scope = scope
        self._essence, self._takes = agent.essence, agent.takes
        self._complete = agent.enrich  # type: ignore[attr-defined]
        self._ledger = state.ledger
        self._admitted = state.admitted
        self._failures = state.failures
        self._blanks = {name: getattr(_BLANK, name) for name in scope.omit}
        kind = type(agent)
        plain = kind.essence is DataSyncAgent.essence and kind.takes is DataSyncAgent.takes
        self.outlook = scope if plain and not scope.since else None
        """Equal for all viewers that see the same in keys that they load. None if it is unique."""

    def look(
        self,
        snapshot: Snapshot,
        wanted: Mapping[str, int],
        window: tuple[Any, ...] = (),
        rights_only: bool = False,
    ) -> tuple[str | None, list[Sighting]]:
        """The principal's standing, and a sighting for each key with its reasons."""
        standing = standing_of(snapshot, self._scope.principal)
        principal = ANONYMOUS if standing is None else self._scope.principal
        found = snapshot.inspect(list(wanted), principal) if wanted else {}
        sightings, to_load = [], {}
        loading = LOAD | OPENED if snapshot.rights_alter_content else LOAD
        for key, reasons in wanted.items():
            facts = found.get(key)
            if facts is None:
                sightings.append(Sighting(key, reasons, Verdict.GONE))
            elif isinstance(facts, Failure):
                sightings.append(Sighting(key, reasons, Verdict.UNDECIDED, problem=facts.reason))
            elif verdict := self._excluded(key, facts):
                # Whether it lies within the dates is not known, so it joins no scope.
                sightings.append(
                    Sighting(key, reasons & ~ADMIT if window else reasons, verdict, facts)
                )
            else:
                readers = PUBLIC if principal == ANONYMOUS else facts.readers
                exposure = _exposure(readers, facts.hidden, self._scope.omit)
                asked = 0 if rights_only else reasons
                if asked & loading or self._needs_loading(key, asked, exposure):
                    to_load[key] = (reasons, facts, exposure)
                else:
                    sightings.append(Sighting(key, reasons, Verdict.PASSED, facts, exposure))
        records = self._complete(snapshot.load(list(to_load), principal)) if to_load else {}
        sightings += [
            self._compare(key, *known, records.get(key), principal, window)
            for key, known in to_load.items()
        ]
        return standing, sightings

    def _excluded(self, key: str, facts: Facts) -> Verdict | None:
        if facts.type is None:
            return Verdict.CONTAINER
        if not facts.readable:
            return Verdict.UNREADABLE
        return None if self._scope.covers(key, facts) else Verdict.OUT_OF_SCOPE

    def _needs_loading(self, key: str, reasons: int, exposure: int) -> bool:
        entry = self._ledger.get(key)
        if entry is not None and entry.exposure not in (exposure, UNSEEN):
            return True
        return bool(reasons & OPENED) and (
            entry is None or entry.state in (IN_DOUBT, LEAVING) or key in self._failures
        )

    def _compare(
        self,
        key: str,
        reasons: int,
        facts: Facts,
        exposure: int,
        record: Record | Failure | None,
        principal: str,
        window: tuple[Any, ...],
    ) -> Sighting:
        if not isinstance(record, Record):
            problem = getattr(record, "reason", "The host's load gave no Record for it.")
            return Sighting(key, reasons, Verdict.BROKEN, facts, exposure, problem=problem)
        if flaw := flaw_of(record):
            return Sighting(key, reasons, Verdict.BROKEN, facts, exposure, problem=flaw)
        if window and not _within(record, *window):
            return Sighting(key, 0, Verdict.PASSED, facts, exposure)
        if not (events := self._scope.events(record)) or not self._takes(record):
            return Sighting(key, reasons, Verdict.OUT_OF_SCOPE, facts)
        if (since := self._scope.since) is not None and not reasons & ADMIT:
            changed = _within(record, "modified", since, float("inf"))
            if not changed and key not in self._admitted:
                return Sighting(key, reasons, Verdict.BEFORE_START, facts)
        if principal == ANONYMOUS and record.readers != PUBLIC:
            record = replace(record, readers=PUBLIC)
        if self._blanks:
            record = replace(record, **self._blanks)
        try:
            fingerprint = xxh3_64_intdigest(self._essence(record)) or 1
        except Exception as error:
            return Sighting(key, reasons, Verdict.BROKEN, facts, exposure, problem=describe(error))
        return Sighting(key, reasons, Verdict.WANTED, facts, exposure, record, fingerprint, events)


def _within(record: Record, field: str, start: float, end: float) -> bool:
    moment = getattr(record, field)
    return moment is not None and start <= moment.timestamp() < end


@lru_cache(maxsize=256)
def _exposure(*readers_and_secrets: tuple[str, ...]) -> int:
    return xxh3_64_intdigest(repr(readers_and_secrets).encode()) or 1
