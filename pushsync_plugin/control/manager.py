"""DataSyncAgentManager: all that the command line and the admin pages can do."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from datetime import date
from itertools import islice
from typing import Any, TypeVar

from pushsync_plugin.agents.base import DataSyncAgent
from pushsync_plugin.agents.pushing import redact
from pushsync_plugin.agents.registry import load_agent_type
from pushsync_plugin.control import configuring, enabling
from pushsync_plugin.control.configuring import AgentDescription
from pushsync_plugin.control.explain import Explanation, explain
from pushsync_plugin.control.preview import Estimate, Preview, estimate, preview
from pushsync_plugin.control.status import AgentStatus, statuses
from pushsync_plugin.cycle import callbacks
from pushsync_plugin.cycle.agents import build_agent, current_standing
from pushsync_plugin.cycle.intake.sequencer import sequence
from pushsync_plugin.cycle.receiver.audit import Audit, AuditReport
from pushsync_plugin.cycle.receiver.contact import plain_answers
from pushsync_plugin.cycle.task import DataSyncTask
from pushsync_plugin.errors import (
    EditConflict,
    NotEnabled,
    PushSyncError,
    ReceiverError,
    UsageError,
    describe,
)
from pushsync_plugin.host import Host
from pushsync_plugin.records import ANONYMOUS
from pushsync_plugin.scheduling.housekeeping import keep_house
from pushsync_plugin.storage.agenda import ADMIT, CAUSED, FORCE, LOAD, RETRY, WHOLE_SITE
from pushsync_plugin.storage.agent import Configuration, FailedRecord, Progress, StoredAgent
from pushsync_plugin.storage.log import Log
from pushsync_plugin.storage.opening import open_store
from pushsync_plugin.storage.runs import Run
from pushsync_plugin.storage.store import Store

T = TypeVar("T")

_KEYS_IN_A_REQUEST = 1_000


class DataSyncAgentManager:
    """It keeps no state, and each call has its own transaction, so any thread may use it.

    Exports, retries and the like only leave a request. The agent's job does the work, at its next
    cycle or when `run` is called. Settings may be values, or text as a user types it. With
    `from_web`, paths must lie in the data folder and a new address needs its secrets again.
    """

    def __init__(self, host: Host) -> None:
        self.host = host

    # The plugin

    @property
    def enabled(self) -> bool:
        try:
            with open_store(self.host):
                return True
        except NotEnabled:
            return False

    def enable(self) -> bool:
        """Create the storage. False if it was there."""
        return enabling.enable(self.host)

    def disable(self, *, withdraw: bool = False, wait: bool = True) -> None:
        """Remove all storage. Without `wait`, the jobs withdraw first and then it goes."""
        if withdraw and self.enabled and (names := self.agent_names()):
            self._retire(names, wait, closing_down=not wait)
            if not wait:
                return
        enabling.disable(self.host)

    # Agents

    def agent_names(self) -> list[str]:
        return self._transact(lambda store: list(store.agents))

    def describe(self, name: str) -> AgentDescription:
        return self._transact(lambda store: configuring.describe_agent(store.agent(name)))

    def add_agent(
        self,
        name: str,
        agent_type: str,
        *,
        principal: str = ANONYMOUS,
        settings: Mapping[str, Any] | None = None,
        from_now: bool = False,
        adopt: bool = False,
        paused: bool = False,
        from_web: bool = False,
    ) -> None:
        if from_now and adopt:
            raise UsageError("An agent cannot both adopt a receiver and start from now.")
        with open_store(self.host) as (session, store):
            store.check_room_for(configuring.checked_name(name))
            draft = configuring.draft(self.host, None, agent_type, principal, settings, from_web)
            standing = current_standing(self.host, draft.principal)
            sequence(self.host, session, store)  # What was edited before is not "from now".

            def add() -> None:
                now = self.host.now()
                since = now if from_now else None
                configuration = Configuration(
                    draft.type, draft.principal, draft.settings, self.host.identity, since
                )
                configuration.paused = paused
                agent = StoredAgent(name, configuration, Progress(store.log, now, standing), now)
                store.add(agent)
                if adopt:
                    store.request(agent, now, "adopt")
                elif not from_now:
                    store.request(agent, now, "export", WHOLE_SITE, False, ())

            session.transact(add)

    def update_agent(
        self,
        name: str,
        *,
        principal: str | None = None,
        settings: Mapping[str, Any] | None = None,
        new_receiver: bool = False,
        revision: int | None = None,
        from_web: bool = False,
    ) -> None:
        """Change the settings given; an empty one returns to its default.

        `revision` is the one that the administrator saw. `new_receiver` empties the ledger.
        """

        def update(store: Store) -> None:
            agent, now = store.agent(name), self.host.now()
            old = agent.configuration
            if revision is not None and revision != old.revision:
                raise EditConflict(f'Someone else has changed "{name}" meanwhile.')
            new = configuring.draft(self.host, agent, old.type, principal, settings, from_web)
            agent_type = load_agent_type(old.type)
            changed = configuring.changed_settings(agent_type, old.settings, new.settings)
            resend = configuring.alters_receiver(agent_type, changed)
            if new_receiver:
                store.request(agent, now, "new_receiver")
            elif resend or new.principal != old.principal or configuring.alters_selection(changed):
                store.request(agent, now, "reconfigured", resend)
            old.revise(now, principal=new.principal, settings=new.settings)

        self._transact(update)

    def remove_agent(self, name: str, *, withdraw: bool = False, wait: bool = True) -> None:
        if withdraw:
            self._retire([name], wait)
        else:
            self._transact(lambda store: store.remove(store.agent(name)))

    def pause(self, name: str) -> None:
        now = self.host.now()
        self._transact(lambda store: store.agent(name).configuration.revise(now, paused=True))

    def resume(self, name: str) -> None:
        """Let it go on, and take back a removal that is not finished."""

        def resume(store: Store) -> None:
            agent, now = store.agent(name), self.host.now()
            if agent.configuration.retiring:
                store.request(agent, now, "reconfigured", False)
                store.closing = False
            agent.configuration.revise(now, paused=False, retiring=False)

        self._transact(resume)

    def test_agent(
        self,
        name: str | None = None,
        *,
        agent_type: str = "",
        settings: Mapping[str, Any] | None = None,
        from_web: bool = False,
    ) -> str:
        """Try the receiver of a saved agent, or of settings that are not saved yet."""
        if name and not settings:
            self._refuse_in_a_copy(name)
        with self._open_draft(name, agent_type, None, settings, from_web) as (_, agent):
            return redact(agent, agent.test())

    def estimate(
        self,
        name: str | None = None,
        *,
        agent_type: str = "",
        principal: str | None = None,
        settings: Mapping[str, Any] | None = None,
        from_web: bool = False,
        at_most: int = 20_000,
    ) -> Estimate:
        """How many records an agent would hold, among the first `at_most` keys of the site."""
        with self._open_draft(name, agent_type, principal, settings, from_web) as (draft, agent):
            return estimate(self.host, draft, agent, at_most)

    @contextmanager
    def open_agent(self, name: str) -> Iterator[DataSyncAgent]:
        with open_store(self.host) as (_, store), self._instance(store.agent(name)) as agent:
            yield agent

    # Work

    def run(
        self,
        name: str,
        *,
        limit: int | None = None,
        stop: threading.Event | None = None,
        on_progress: Callable[[Run, int], None] | None = None,
    ) -> Run:
        """One cycle now, in this thread, whatever the back-off."""
        task = DataSyncTask(self.host, name, stop=stop, on_progress=on_progress)
        return task.run(limit=limit, manual=True)

    def nudge(self, name: str) -> None:
        """Have the scheduled job run at once, whatever the back-off."""
        self._transact(lambda store: store.agent(name).configuration.nudge(self.host.now()))

    def export(
        self,
        name: str,
        *,
        since: date | str | None = None,
        until: date | str | None = None,
        by: str = "modified",
        under: str | None = None,
        force: bool = False,
    ) -> None:
        """Send existing records. The same export, asked for while it is unfinished, resumes."""
        window = configuring.checked_window(self.host, since, until, by)
        root = configuring.checked_key(self.host, under, "under") if under else WHOLE_SITE
        self._request(name, "export", root, force, window)

    def retry(self, name: str, keys: Iterable[str] = ()) -> None:
        """Send these records again, or with none given, all that failed."""
        if keys := list(keys):
            for key in self._transact(lambda store: store.agent(name).state.strangers(keys)):
                configuring.checked_key(self.host, key, "key")
            self._request(name, "resend", keys, LOAD | CAUSED | RETRY | FORCE | ADMIT)
        else:
            self._request(name, "retry_all")

    def sweep(self, name: str) -> None:
        self._request(name, "sweep")

    def rebuild(self, name: str) -> None:
        agent_type = self.describe(name).type
        if not load_agent_type(agent_type).can_rebuild():
            raise UsageError(f'A {agent_type} agent cannot rebuild. Use "export --force" instead.')
        self._request(name, "rebuild")

    def request_audit(self, name: str, *, repair: bool = False) -> None:
        """Have the job audit. `last_audit` has the report when it is done."""
        self._request(name, "audit", repair)

    def confirm(self, name: str) -> bool:
        """Release what waits for an administrator. False if nothing does."""

        def release(store: Store) -> bool:
            agent, now = store.agent(name), self.host.now()
            if agent.configuration.site != self.host.identity:
                # The site that this one was copied from may have sent more since.
                store.request(agent, now, "adopt")
                agent.configuration.revise(now, site=self.host.identity)
            elif agent.state.too_many_missing:
                store.request(agent, now, "release_missing")
            else:
                return False
            return True

        return self._transact(release)

    def restored(self) -> None:
        """The database was restored from a backup, so trust no ledger."""
        for name in self.agent_names():
            self._request(name, "adopt")

    def adopt_ids(self, name: str, copies: Iterable[tuple[str, str | None]]) -> None:
        """Say that the receiver holds these keys, under these ids of its own."""
        remaining = iter(copies)
        while some := list(islice(remaining, _KEYS_IN_A_REQUEST)):
            self._request(name, "hold", [tuple(copy) for copy in some])

    def expects_callback(self, token: str) -> bool:
        return self.enabled and self._transact(
            lambda store: callbacks.addressee(store, token) is not None
        )

    def receive_callback(self, token: str, body: bytes) -> bool:
        """Take a receiver's callback. False if the token is not ours; UsageError for a bad body."""

        def receive(store: Store) -> bool:
            if (addressee := callbacks.addressee(store, token)) is None:
                return False
            stored, ticket = addressee
            with closing(build_agent(self.host, stored)) as agent:
                try:
                    answers = plain_answers(agent, agent.read_receipt(ticket, body))
                except ValueError as error:
                    raise UsageError(f"The callback holds no receipt: {error}") from error
            store.request(stored, self.host.now(), "receipt", ticket, answers)
            return True

        return self.enabled and self._transact(receive)

    # Reports

    def status(self, *names: str) -> list[AgentStatus]:
        return self._transact(
            lambda store: statuses(self.host, store, [*map(store.agent, names or store.agents)])
        )

    def runs(self, name: str, limit: int = 20) -> list[Run]:
        """The latest cycles that did something, the newest first."""
        return self._transact(lambda store: store.agent(name).state.runs.latest(limit))

    def failed(
        self, name: str, *, after: str | None = None, limit: int | None = None
    ) -> list[FailedRecord]:
        def page(store: Store) -> list[FailedRecord]:
            items = store.agent(name).state.failures.items(after)
            return [FailedRecord(key, *value) for key, value in islice(items, limit)]

        return self._transact(page)

    def explain(self, name: str, key_or_url: str) -> Explanation:
        with open_store(self.host) as (_, store), self._instance(store.agent(name)) as agent:
            return explain(self.host, store, store.agent(name), agent, key_or_url.strip())

    def preview(self, name: str) -> Preview:
        with open_store(self.host) as (_, store), self._instance(store.agent(name)) as agent:
            return preview(self.host, store, store.agent(name), agent)

    def audit(self, name: str, *, repair: bool = False) -> AuditReport:
        """Audit now, in this thread. With `repair`, the next cycle mends what it finds."""
        with open_store(self.host) as (session, store):
            stored = store.agent(name)
            if repair:
                self._refuse_in_a_copy(name)
            with self._instance(stored) as agent:
                audit = Audit(self.host, stored, agent)
                for to_mend in audit.steps():
                    if repair:
                        self.adopt_ids(name, to_mend)
                    session.refresh()
        audit.report.repaired = repair
        return audit.report

    def last_audit(self, name: str) -> AuditReport | None:
        value = self._transact(lambda store: store.agent(name).state.audit.value)
        return value and AuditReport(**value)

    def principals(self, query: str = "", limit: int = 20) -> list[tuple[str, str]]:
        with self.host.snapshot() as snapshot:
            return snapshot.principals(query, limit)

    def _transact(self, step: Callable[[Store], T]) -> T:
        with open_store(self.host) as (session, store):
            return session.transact(lambda: step(store))

    def _request(self, name: str, verb: str, *arguments: Any) -> None:
        def ask(store: Store) -> None:
            agent, now = store.agent(name), self.host.now()
            store.request(agent, now, verb, *arguments)
            agent.configuration.nudge(now)

        self._transact(ask)

    def _refuse_in_a_copy(self, name: str) -> None:
        if self._transact(lambda store: store.agent(name).configuration.site) != self.host.identity:
            raise PushSyncError(self.status(name)[0].question)

    def _retire(self, names: list[str], wait: bool, closing_down: bool = False) -> None:
        def begin(store: Store) -> None:
            now = self.host.now()
            for agent in map(store.agent, names):
                store.request(agent, now, "recheck", CAUSED)
                agent.configuration.revise(now, retiring=True, paused=False)
            if closing_down:
                store.closing = True

        for name in names:
            self._refuse_in_a_copy(name)
        self._transact(begin)
        for name in names if wait else ():
            if name in self.agent_names():
                self._empty_and_remove(name)

    def _empty_and_remove(self, name: str) -> None:
        def look(store: Store) -> tuple[bool, int, float | None]:
            state = store.agent(name).state
            return state.receiver_is_empty, state.ledger.size, state.next_echo()

        while True:
            run = self.run(name, limit=2**62)
            if not any(schedule.name == name for schedule in keep_house(self.host)):
                return
            empty, left, echo = self._transact(look)
            if empty:
                return self.remove_agent(name)
            if left or run.error or echo is None:
                raise PushSyncError(
                    f'Some records of "{name}" are not withdrawn yet, so it stays until they are. '
                    f"{run.error or run.refusal or self.status(name)[0].summary}"
                )
            time.sleep(max(0, echo - self.host.now()))  # A request may still land until then.

    @contextmanager
    def _open_draft(
        self, name: str | None, *draft: Any
    ) -> Iterator[tuple[StoredAgent, DataSyncAgent]]:
        configuration = self._transact(
            lambda store: configuring.draft(self.host, store.agent(name) if name else None, *draft)
        )
        now = self.host.now()
        unsaved = StoredAgent(name or "new", configuration, Progress(Log(now), now, None), now)
        with self._instance(unsaved) as agent:
            yield unsaved, agent

    @contextmanager
    def _instance(self, stored: StoredAgent) -> Iterator[DataSyncAgent]:
        agent = None
        try:
            with closing(agent := build_agent(self.host, stored)):
                yield agent
        except UsageError:
            raise
        except Exception as error:
            raise ReceiverError(redact(agent, describe(error))) from None
