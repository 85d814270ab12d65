"""What one snapshot of the host shows of each key: rights first, then scope, then content."""

from collections.abc import Iterator, Mapping
from enum import Enum
from typing import Any, NamedTuple

from xxhash import xxh3_64_intdigest

from pushsync_plugin.agents.base import DataSyncAgent
from pushsync_plugin.cycle.agents import common_settings
from pushsync_plugin.cycle.looking.admission import Admission
from pushsync_plugin.cycle.looking.enrichment import Loaded, join_enrichers
from pushsync_plugin.cycle.looking.rights import Disclosure
from pushsync_plugin.cycle.looking.standing import standing_of
from pushsync_plugin.errors import describe
from pushsync_plugin.host import Host, Snapshot
from pushsync_plugin.records import ANONYMOUS, PUBLIC, Facts, Failure, Record, flaw_of
from pushsync_plugin.storage.agent import StoredAgent
from pushsync_plugin.storage.ledger import UNKNOWN, UNSEEN, State
from pushsync_plugin.storage.store import Store
from pushsync_plugin.storage.work import Reason

_THE_TOP = Facts(None, (), readable=True, readers=PUBLIC)


class Verdict(Enum):
    WANTED = "wanted"
    BROKEN = "broken"
    """Readable, but it cannot be loaded."""
    UNDECIDED = "undecided"
    """Its rights cannot be decided."""
    GONE = "gone"
    KEPT = "kept"
    """Gone, but the rules leave it at the receiver."""
    CONTAINER = "container"
    UNREADABLE = "unreadable"
    OUT_OF_SCOPE = "out of scope"
    BEFORE_START = "before start"
    """The agent started from now, and the record has not changed since."""
    PASSED = "passed"
    """Readable and not compared: only its rights were asked for, or it is outside the dates."""


class View(NamedTuple):
    """One key as the agent sees it."""

    key: str
    reasons: Reason
    verdict: Verdict
    facts: Facts | None = None
    rights: int = UNKNOWN
    """The fingerprint of who may know what of it."""
    record: Record | None = None
    fingerprint: int = UNKNOWN
    events: frozenset[str] = frozenset()
    """Those that the rules want to hear of."""
    is_new: bool = True
    size: int = 0
    """Roughly the record's bytes."""
    problem: str = ""


class Viewer:
    """Looks at the host as one agent."""

    def __init__(
        self, host: Host, store: Store | None, stored: StoredAgent, agent: DataSyncAgent
    ) -> None:
        self.admission = Admission.of(stored)
        self._principal = stored.configuration.principal
        self._omit = common_settings(stored.configuration).omit
        self._agent = agent
        self._state = stored.state
        self._enrich = join_enrichers(host, store, stored.id, agent)

    @property
    def likeness(self) -> object:
        """Equal for all viewers that see the same in the keys that they load. None if unique."""
        kind, admission = type(self._agent), self.admission
        has_own_taste = (kind.essence, kind.takes) != (DataSyncAgent.essence, DataSyncAgent.takes)
        if has_own_taste or admission.starts_from_now or admission.keeps_deleted:
            return None
        return self._principal, self._omit, self._agent.settings.max_record_size, admission

    def principal_in(self, snapshot: Snapshot) -> str:
        """One that no longer exists reads as anonymous."""
        return ANONYMOUS if standing_of(snapshot, self._principal) is None else self._principal

    def look(
        self,
        snapshot: Snapshot,
        wanted: Mapping[str, Reason],
        window: tuple[Any, ...] = (),
        rights_only: bool = False,
    ) -> Iterator[View]:
        """A view of each key. Records are loaded a few at a time, as the views are taken."""
        principal = self.principal_in(snapshot)
        found = snapshot.inspect(list(wanted), principal) if wanted else {}
        disclosure = Disclosure(snapshot, principal, self._omit, found)
        to_load: dict[str, View] = {}
        for key, reasons in wanted.items():
            facts = found.get(key)
            if facts is None:
                stays = self._may_stay(key, reasons, snapshot, principal)
                yield View(key, reasons, Verdict.KEPT if stays else Verdict.GONE)
            elif isinstance(facts, Failure):
                yield View(key, reasons, Verdict.UNDECIDED, problem=facts.reason)
            elif verdict := self._excluded(key, facts):
                # Whether it lies within the dates is not known, so it is not admitted.
                yield View(key, reasons & ~Reason.ADMIT if window else reasons, verdict, facts)
            else:
                facts = disclosure.narrowed(facts)
                view = View(key, reasons, Verdict.PASSED, facts, disclosure.fingerprint(facts))
                if self._needs_loading(view, snapshot, rights_only):
                    to_load[key] = view
                else:
                    yield view
        for key, record in self._load(snapshot, list(to_load), principal):
            yield self._with_content(to_load[key], record, disclosure, window)

    def _excluded(self, key: str, facts: Facts) -> Verdict | None:
        if facts.type is None:
            return Verdict.CONTAINER
        if not facts.readable:
            return Verdict.UNREADABLE
        return None if self.admission.covers(key, facts) else Verdict.OUT_OF_SCOPE

    def _needs_loading(self, view: View, snapshot: Snapshot, rights_only: bool) -> bool:
        if not rights_only and Reason.LOAD in view.reasons:
            return True
        entry = self._state.ledger.get(view.key)
        if entry is not None and entry.rights not in (view.rights, UNSEEN):
            return True
        if rights_only or Reason.OPENED not in view.reasons:
            return False
        is_there = entry is not None and entry.state in (State.HELD, State.PENDING, State.NOTED)
        return snapshot.rights_alter_content or not is_there or view.key in self._state.failures

    def _load(self, snapshot: Snapshot, keys: list[str], principal: str) -> Loaded:
        for some in _in_parts(keys, snapshot.loads_at_once):
            loaded = snapshot.load(some, principal)
            yield from self._enrich([(key, loaded.get(key)) for key in some])

    def _with_content(
        self,
        view: View,
        record: Record | Failure | None,
        disclosure: Disclosure,
        window: tuple[Any, ...],
    ) -> View:
        key, reasons, facts, admission = view.key, view.reasons, view.facts, self.admission
        assert facts is not None
        if not isinstance(record, Record):
            problem = getattr(record, "reason", "The host's load gave no Record for it.")
            return view._replace(verdict=Verdict.BROKEN, problem=problem)
        if flaw := flaw_of(record):
            return view._replace(verdict=Verdict.BROKEN, problem=flaw)
        if window and not _within(record, *window):
            return view._replace(reasons=Reason.CHECK)
        if not (events := admission.events(record)) or not self._agent.takes(record):
            return View(key, reasons, Verdict.OUT_OF_SCOPE, facts)
        if admission.predates(record, reasons):
            return View(key, reasons, Verdict.BEFORE_START, facts)
        record = disclosure.cut_down(record, facts)
        try:
            essence = self._agent.essence(record)
            fingerprint = xxh3_64_intdigest(essence + self._beyond_essence(record)) or 1
            size = max(len(essence), len(record.text or ""))
        except Exception as error:
            return view._replace(verdict=Verdict.BROKEN, problem=describe(error))
        is_new = admission.is_new(key, reasons)
        return View(
            key,
            reasons,
            Verdict.WANTED,
            facts,
            view.rights,
            record,
            fingerprint,
            events,
            is_new,
            size,
        )

    def _beyond_essence(self, record: Record) -> bytes:
        """What an agent's `essence` need not heed, but still calls for a send when it changes."""
        undated = ("undated",) if "modified" in self._omit else ()
        return "\0".join((*record.within, *undated)).encode()

    def _may_stay(self, key: str, reasons: Reason, snapshot: Snapshot, principal: str) -> bool:
        """Whether the rules keep this deleted record, and its rights have surely not narrowed."""
        ledger = self._state.ledger
        if not self.admission.keeps_deleted or Reason.OWN_RIGHTS in reasons:
            return False
        entry, ancestors = ledger.get(key), ledger.ancestors(key)
        if entry is None or not entry.silent_removal or entry.rights in (UNKNOWN, UNSEEN):
            return False
        if not self.admission.covers_place(key, ancestors):
            return False
        if Reason.RIGHTS_ABOVE not in reasons:
            return True
        # Its own rights are gone with it. Those that it was sent with may be its parent's still.
        parent = (
            snapshot.inspect([entry.parent], principal).get(entry.parent) if ancestors else _THE_TOP
        )
        if entry.state is not State.KEPT or not isinstance(parent, Facts) or not parent.readable:
            return False
        inherited = parent._replace(
            ancestors=(*parent.ancestors, entry.parent) if ancestors else ()
        )
        disclosure = Disclosure(snapshot, principal, self._omit, {key: inherited})
        now = disclosure.narrowed(inherited)
        return disclosure.fingerprint(now) == entry.rights and not now.changes_at


def _in_parts(keys: list[str], size: int) -> Iterator[list[str]]:
    return (keys[start : start + size] for start in range(0, len(keys), size))


def _within(record: Record, field: str, start: float, end: float) -> bool:
    moment = getattr(record, field)
    return moment is not None and start <= moment.timestamp() < end
