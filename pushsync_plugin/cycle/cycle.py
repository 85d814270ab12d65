"""One cycle under the lease: take in, take a batch, put it in doubt, send, settle."""

import logging
import math
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import ExitStack, closing, suppress
from dataclasses import asdict, replace
from typing import Any

from pushsync_plugin.agents.base import DataSyncAgent
from pushsync_plugin.changes import Outcome, Unavailable
from pushsync_plugin.cycle import backoff, requests
from pushsync_plugin.cycle.audit import Audit, Copies
from pushsync_plugin.cycle.batch import Batch, take_batch
from pushsync_plugin.cycle.delivery import start_delivery
from pushsync_plugin.cycle.intake import fire_timers, take_in
from pushsync_plugin.cycle.launch import Flight, launch
from pushsync_plugin.cycle.lease import LeaseLost, Tenure
from pushsync_plugin.cycle.profile import (
    Scope,
    build_agent,
    common_settings,
    current_standing,
    redact,
)
from pushsync_plugin.cycle.receiver import act_on, follow_rebuild, survey
from pushsync_plugin.cycle.sequencer import sequence
from pushsync_plugin.cycle.settle import Tally, recover, settle
from pushsync_plugin.cycle.sighting import Viewer
from pushsync_plugin.cycle.witness import note_version, noted_version
from pushsync_plugin.errors import PushSyncError, describe
from pushsync_plugin.host import Host
from pushsync_plugin.storage.agenda import NOTHING, REFUSED_WITHDRAWAL, WITHDRAWAL
from pushsync_plugin.storage.agent import REMOVE_STRAYS, REPORT, RunningState, StoredAgent
from pushsync_plugin.storage.runs import Run
from pushsync_plugin.storage.session import Session
from pushsync_plugin.storage.store import Store

PATIENCE = 20
"""How many time-outs one batch may take in all, before its agent is taken to hang."""

_FRESH_FOR = 2.0
_OVERTAKEN_AT_MOST = 4

log = logging.getLogger("pushsync")


class _Reconfigured(Exception):
    """The settings changed or the agent was paused, so this cycle sends no more."""


def is_held_back(host: Host, agent: StoredAgent) -> bool:
    configuration = agent.configuration
    return configuration.paused or configuration.site != host.identity


def has_chores(state: RunningState) -> bool:
    releasable = state.missing.size and not state.too_many_missing
    return bool(releasable or state.progress.rebuild or state.progress.audit_wanted)


def settling_time(timeout: float) -> float:
    """How long a request that got no answer is given to land, before its keys go again."""
    return max(2 * timeout, 5.0)


class Cycle:
    def __init__(
        self,
        host: Host,
        session: Session,
        store: Store,
        agent: StoredAgent,
        stop: threading.Event,
        on_progress: Callable[[Run, int], None] | None,
    ) -> None:
        self._host, self._session, self._store, self._stored = host, session, store, agent
        self._stop, self._on_progress = stop, on_progress
        self._state = agent.state
        self._tenure = Tenure(host, session, agent)
        self._revision = agent.configuration.revision
        self._settings = common_settings(agent.configuration)
        self._scope = Scope.of(agent.configuration)
        self._echo_after = settling_time(self._settings.timeout)
        self._cleanup = ExitStack()
        self._agents: list[DataSyncAgent] = []
        """The live agent and, during a rebuild, the one for the new index."""
        self._audit: tuple[Audit, Iterator[Copies]] | None = None
        self._run = Run(host.now())
        self._run_number: int | None = None

    def run(self, limit: int | None, manual: bool) -> Run | None:
        """The run, or None if it should be tried again at once."""
        with self._cleanup:
            self._cleanup.callback(self._tenure.end)
            if not self._tenure.acquire(lambda: self._begin(manual)):
                return None
            try:
                try:
                    attempted = self._work(limit or self._settings.limit or math.inf, manual)
                except _Reconfigured:
                    self._finish()
                    return self._run if self._run.examined else None
                except LeaseLost:
                    raise
                except Exception as error:
                    reason = redact(self._agents[0] if self._agents else None, describe(error))
                    self._run = replace(self._run, error=reason)
                    self._finish(failure=Unavailable(reason, getattr(error, "retry_after", None)))
                else:
                    self._finish(recovered=attempted and not self._run.error)
            except LeaseLost:
                log.info("%s: another job took over, or the agent was removed", self._stored.name)
            return self._run

    def _work(self, limit: float, manual: bool) -> bool:
        """Whether the receiver was tried. An agent that may not send still reads the log."""
        self._take_in()
        if is_held_back(self._host, self._stored):
            return False
        if not manual and backoff.is_backing_off(self._stored, self._host.now()):
            return False
        self._connect()
        ahead: Batch | None = None
        last_urgency, overtaken = NOTHING, 0
        while not self._stop.is_set() and not self._run.error and self._run.moved < limit:
            # A stream of urgent hints must not starve all else, so now and then they wait a batch.
            descending = self._state.agenda.urgency() > last_urgency
            if descending and overtaken >= _OVERTAKEN_AT_MOST:
                ahead = None if last_urgency == WITHDRAWAL else ahead
            else:
                overtaken = overtaken + 1 if descending else 0
                if self._take_in():
                    ahead = None
            if self._follow_rebuild() or (
                ahead and self._host.now() > ahead.loaded_at + _FRESH_FOR
            ):
                ahead = None
            if ahead is None and self._state.agenda.urgency() == NOTHING:
                if not self._do_chore():
                    break
                overtaken = 0
                continue
            batch = ahead or self._take_batch()
            last_urgency = batch.urgency
            ahead = self._send(batch, limit - self._run.moved)
        return not self._stop.is_set()

    def _send(self, batch: Batch, allowed: float) -> Batch | None:
        """Send a batch and, while the receiver works, load the next."""
        room = int(min(self._state.progress.narrowed_to or self._settings.batch, allowed))

        def put_in_doubt() -> Flight | None:
            self._check_configuration()
            if self._notice_standing(batch.standing):
                return None
            return launch(self._state, self._scope, batch, room, self._host.now())

        if (flight := self._tenure.transact(put_in_doubt)) is None:
            return None
        if not flight.shipments:
            self._advance(self._tallied(flight, Tally()))
            return None
        note_version(self._host, self._stored.id, flight.version)
        delivery = start_delivery(list(self._agents), flight)
        try:
            ahead = self._load_ahead() if len(flight.shipments) < allowed else None
            outcomes = self._await(delivery, flight)
            run, self._run_number = self._tenure.transact(lambda: self._settle(flight, outcomes))
        except LeaseLost:
            self._tenure.end()
            wait([delivery], PATIENCE * self._settings.timeout)
            self._hand_over(flight)
            raise
        self._advance(run)
        return ahead

    def _settle(self, flight: Flight, outcomes: dict[str, Outcome]) -> tuple[Run, int]:
        now, progress = self._host.now(), self._state.progress
        echo_after = None if self._agents[0].versioned else self._echo_after
        tally = settle(self._state, flight, outcomes, now, echo_after)
        run = self._tallied(flight, tally)
        if tally.types or tally.withdrawn or tally.refusals:
            backoff.note_success(progress)
        if tally.unavailable is None:
            backoff.widen(progress, self._settings.batch)
        elif not self._stop.is_set():
            size, every = len(flight.shipments), self._settings.every
            backoff.note_failure(self._stored, tally.unavailable, size, every, now)
            run = replace(run, error=tally.unavailable.reason)
        return run, self._state.runs.save(run, self._run_number)

    def _begin(self, manual: bool) -> None:
        now = self._host.now()
        recover(self._state, now, self._echo_after)
        if manual:
            fire_timers(self._state, REFUSED_WITHDRAWAL, math.inf, now)

    def _take_in(self) -> bool:
        """Read the log to its end. True if rights may have changed."""

        def step() -> Any:
            self._check_configuration()
            news = take_in(self._stored, self._store.log, self._host.now(), self._settings.sweep)
            if news.membership:
                standing = current_standing(self._host, self._scope.principal)
                news.unsettling |= self._notice_standing(standing)
            return news

        sequence(self._host, self._session, self._store)
        unsettling, more = False, True
        while more:
            news = self._tenure.transact(step)
            unsettling, more = unsettling or news.unsettling, news.more
        return unsettling

    def _connect(self) -> None:
        agent = build_agent(
            self._host, self._stored, lambda: self._tenure.valid and not self._stop.is_set()
        )
        self._agents = [self._cleanup.enter_context(closing(agent))]
        standing = current_standing(self._host, self._scope.principal)
        found = survey(agent, self._state, noted_version(self._host, self._stored.id), probe=True)

        def step() -> None:
            self._check_configuration()
            self._notice_standing(standing)
            act_on(found, self._stored, self._host.now())

        self._tenure.transact(step)

    def _notice_standing(self, standing: str | None) -> bool:
        if standing == self._state.progress.standing:
            return False
        self._state.progress.standing = standing
        requests.recheck(self._state, self._host.now())
        return True

    def _check_configuration(self) -> None:
        if self._stored.configuration.revision != self._revision:
            raise _Reconfigured

    def _take_batch(self) -> Batch:
        viewer = Viewer(self._scope, self._agents[0], self._state)
        return take_batch(self._host, self._state, viewer, self._settings.batch)

    def _load_ahead(self) -> Batch | None:
        # A walk for rights would miss the keys in flight, which are not in the ledger yet.
        if self._state.agenda.urgency() in (WITHDRAWAL, NOTHING):
            return None
        with suppress(Exception):  # It comes up again once the flight is settled.
            return self._take_batch()
        return None

    def _await(self, delivery: Future[dict[str, Outcome]], flight: Flight) -> dict[str, Outcome]:
        timeout = self._settings.timeout
        for _ in range(4 * PATIENCE):
            if wait([delivery], timeout / 4).done:
                return delivery.result()
            self._tenure.transact(lambda: None)  # Renews the lease.
        hung = Unavailable(f"No outcome within {PATIENCE * timeout:g} s.", unanswered=True)
        return dict.fromkeys((shipment.key for shipment in flight.shipments), hung)

    def _hand_over(self, flight: Flight) -> None:
        keys = [shipment.key for shipment in flight.shipments]

        def step() -> None:
            if not self._stored.configuration.removed:
                now = self._host.now()
                self._store.request(self._stored, now, "doubt", keys, self._echo_after)

        self._session.transact(step)

    def _follow_rebuild(self) -> bool:
        """Start pushing to the new index too, if a rebuild was asked for."""
        token = self._state.progress.rebuild
        if token is None or len(self._agents) > 1:
            return False
        rebuilt = self._cleanup.enter_context(closing(self._agents[0].begin_rebuild(token)))
        probe = rebuilt.probe()
        self._tenure.transact(lambda: follow_rebuild(self._state, probe, self._host.now()))
        self._agents.append(rebuilt)
        return True

    def _do_chore(self) -> bool:
        """Do a step of what waits for an empty agenda. False if nothing does."""
        state = self._state
        if not has_chores(state):
            return False
        if state.missing.size and not state.too_many_missing:
            self._tenure.transact(lambda: requests.release_missing(state, self._host.now()))
        elif state.progress.rebuild:
            self._swap(state.progress.rebuild)
        else:
            self._audit_a_page()
        return True

    def _swap(self, token: str) -> None:
        live, rebuilt = self._agents
        probe, progress = rebuilt.probe(), self._state.progress
        self._tenure.transact(lambda: follow_rebuild(self._state, probe, self._host.now()))
        if self._state.agenda.urgency() != NOTHING:
            return
        live.finish_rebuild(token)
        swapped = live.probe()

        def step() -> None:
            progress.rebuild, progress.delivered_version = None, 0
            progress.receiver = swapped.identity if swapped else None
            requests.retry_all(self._state, self._host.now())

        self._tenure.transact(step)
        self._agents.pop()

    def _audit_a_page(self) -> None:
        progress = self._state.progress
        wanted = progress.audit_wanted
        if self._audit is None:
            audit = Audit(self._host, self._stored, self._agents[0])
            pointless = wanted == REMOVE_STRAYS and audit.report.source == "ledger"
            self._audit = audit, iter(()) if pointless else audit.steps()
        report = self._audit[0].report
        report.repaired = wanted != REPORT
        try:
            to_mend = next(self._audit[1], None)
        except PushSyncError as error:
            if wanted == REMOVE_STRAYS:
                raise
            to_mend, report.error = None, redact(self._agents[0], describe(error))

        def step() -> None:
            progress.audit_checked = report.checked
            if to_mend is None:
                progress.audit_wanted, progress.audit_checked = None, 0
                if wanted != REMOVE_STRAYS or report.checked:
                    self._state.audit.value = asdict(report)
            elif report.repaired:
                requests.hold(self._state, self._host.now(), to_mend)

        self._tenure.transact(step)
        if to_mend is None:
            self._audit = None

    def _tallied(self, flight: Flight, tally: Tally) -> Run:
        run, problems = self._run, flight.problems + tally.refusals
        return replace(
            run,
            seconds=self._host.now() - run.started,
            examined=run.examined + flight.examined,
            sent=run.sent + tally.types.total(),
            types=dict(Counter(run.types) + tally.types),
            withdrawn=run.withdrawn + tally.withdrawn,
            failed=run.failed + len(problems),
            refusal=problems[-1] if problems else run.refusal,
        )

    def _advance(self, run: Run) -> None:
        self._run = run
        if self._on_progress:
            self._on_progress(run, self._state.agenda.backlog)

    def _finish(self, *, recovered: bool = False, failure: Unavailable | None = None) -> None:
        self._run = replace(self._run, seconds=self._host.now() - self._run.started)

        def step() -> None:
            if failure:
                backoff.note_failure(
                    self._stored, failure, 0, self._settings.every, self._host.now()
                )
            elif recovered:
                backoff.note_success(self._state.progress)
            self._state.progress.seen_at = self._host.now()
            if self._agents or self._run.error:
                self._state.progress.attempted_at = self._run.started
            if self._run.noteworthy:
                self._state.runs.save(self._run, self._run_number)
            self._tenure.release()

        self._tenure.transact(step)
