"""One cycle under the lease: take in, take a batch, put it in doubt, send, settle."""

import logging
import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import closing, suppress
from dataclasses import replace
from traceback import format_tb

from pushsync_plugin.agents.base import DataSyncAgent
from pushsync_plugin.agents.pushing import redact
from pushsync_plugin.changes import Outcome, Unavailable
from pushsync_plugin.cycle.agents import (
    Scope,
    build_agent,
    common_settings,
    current_standing,
)
from pushsync_plugin.cycle.intake import requests
from pushsync_plugin.cycle.intake.hints import News, fire_timers, take_in
from pushsync_plugin.cycle.intake.sequencer import sequence
from pushsync_plugin.cycle.lease import LeaseLost, Tenure
from pushsync_plugin.cycle.looking.batch import Batch, take_batch
from pushsync_plugin.cycle.looking.sharing import FRESH_FOR
from pushsync_plugin.cycle.looking.views import Viewer
from pushsync_plugin.cycle.receiver.chores import Chores
from pushsync_plugin.cycle.receiver.contact import act_on, survey
from pushsync_plugin.cycle.receiver.version_note import note_version, noted_version
from pushsync_plugin.cycle.sending import backoff
from pushsync_plugin.cycle.sending.doubt import Flight, launch
from pushsync_plugin.cycle.sending.push import PATIENCE, start_delivery
from pushsync_plugin.cycle.sending.settle import Tally, recover, settle
from pushsync_plugin.errors import describe
from pushsync_plugin.host import Host
from pushsync_plugin.storage.agenda import (
    DEFERRED,
    NOTHING,
    OPENED,
    REFUSED_WITHDRAWAL,
    STUCK,
    WITHDRAWAL,
)
from pushsync_plugin.storage.agent import StoredAgent
from pushsync_plugin.storage.runs import Run
from pushsync_plugin.storage.session import Session
from pushsync_plugin.storage.store import Store

_OVERTAKEN_AT_MOST = 4
_GRACE_ON_STOP = 3.0
_LOOK_EVERY = 0.1

log = logging.getLogger("pushsync")


class _Reconfigured(Exception):
    """The settings changed or the agent was paused, so this cycle sends no more."""


def is_held_back(host: Host, agent: StoredAgent) -> bool:
    configuration = agent.configuration
    return configuration.paused or configuration.site != host.identity


class Cycle:
    _agent: DataSyncAgent | None = None

    def __init__(
        self,
        host: Host,
        session: Session,
        store: Store,
        stored: StoredAgent,
        stop: threading.Event,
        on_progress: Callable[[Run, int], None] | None,
    ) -> None:
        self._host, self._session, self._store, self._stored = host, session, store, stored
        self._stop, self._on_progress = stop, on_progress
        self._state = stored.state
        self._tenure = Tenure(host, session, stored)
        self._revision = stored.configuration.revision
        self._outdated = False
        """It was paused or changed while a batch was going, so the rest of that stays."""
        self._settings = common_settings(stored.configuration)
        self._scope = Scope.of(stored.configuration)
        # How long a request that got no answer is given to land, before its keys go again.
        self._settling_time = max(2 * self._settings.timeout, 5.0)
        self._run = Run(host.now())
        self._run_number: int | None = None
        self._was_failing, self._recovering = bool(self._state.progress.error), False
        self._last_load_took = self._last_send_took = 0.0
        self._stuck: Unavailable | None = None
        """Why the urgent change that this cycle now passes over did not go."""

    def run(self, limit: int | None, seconds: float, manual: bool) -> Run | None:
        """The run, or None if it should be tried again at once."""
        try:
            if not self._tenure.acquire(lambda: self._begin(manual)):
                return None
            try:
                self._work(limit or self._settings.limit or math.inf, seconds, manual)
            except _Reconfigured:
                self._finish()
                return self._run if self._run.examined else None
            except LeaseLost:
                raise
            except Exception as error:
                # Only the frames, since the message may hold a secret.
                log.debug("Traceback:\n%s", "".join(format_tb(error.__traceback__)))
                self._run = replace(self._run, error=redact(self._agent, describe(error)))
                self._finish(Unavailable(self._run.error, getattr(error, "retry_after", None)))
            else:
                if self._stuck:
                    self._run = replace(self._run, error=self._run.error or self._stuck.reason)
                self._finish(self._stuck, recovered=not (self._run.error or self._stop.is_set()))
        except LeaseLost:
            log.info("%s: another job took over, or the agent was removed", self._stored.name)
        finally:
            self._tenure.end()
        return self._run

    def _work(self, limit: float, seconds: float, manual: bool) -> None:
        self._take_in()  # An agent that may not send still reads the log, which can then shrink.
        if is_held_back(self._host, self._stored):
            return
        if not manual and backoff.is_backing_off(self._stored, self._host.now()):
            return
        agent = self._agent = build_agent(self._host, self._stored, self._may_send)
        self._settings = agent.settings  # Its schema may have defaults of its own.
        with (
            closing(agent),
            closing(Chores(self._host, self._stored, self._tenure, agent)) as chores,
        ):
            self._survey(agent)
            self._drain(agent, chores, limit, self._run.started + seconds)

    def _drain(self, agent: DataSyncAgent, chores: Chores, limit: float, deadline: float) -> None:
        ahead: Batch | None = None
        last_urgency, overtaken = NOTHING, 0
        while not self._stop.is_set() and not self._run.error and self._run.moved < limit:
            if self._host.now() > deadline and not chores.is_auditing:
                return
            # A stream of urgent hints must not starve all else, so now and then they wait a batch.
            descending = self._urgency() > last_urgency
            if not descending or overtaken < _OVERTAKEN_AT_MOST:
                overtaken = overtaken + 1 if descending else 0
                if self._take_in():
                    ahead = None
            chores.join_rebuild()
            if ahead and self._host.now() > ahead.loaded_at + FRESH_FOR:
                ahead = None
            if ahead or self._urgency() != NOTHING:
                batch = ahead or self._take_batch(agent)
                agents = [agent, chores.rebuilt] if chores.rebuilt else [agent]
                last_urgency, ahead = batch.urgency, self._send(agents, batch, limit)
            elif chores.step():
                overtaken = 0
            else:
                return

    def _send(self, agents: list[DataSyncAgent], batch: Batch, limit: float) -> Batch | None:
        """Send a batch and, while the receiver works, load the next."""
        allowed = limit - self._run.moved
        room = backoff.room(self._state.progress, min(self._settings.batch, allowed))
        if (flight := self._tenure.transact(lambda: self._launch(batch, room))) is None:
            return None
        if not flight.shipments:
            self._take_stock(flight, Tally())
            return None
        note_version(self._host, self._stored.id, flight.version)
        sent_at, delivery = self._host.now(), start_delivery(agents, flight)
        try:
            ahead = self._load_ahead(agents[0]) if len(flight.shipments) < allowed else None
            outcomes = self._await(delivery, flight)
            self._last_send_took = self._host.now() - sent_at
            tally, self._run_number = self._tenure.transact(lambda: self._settle(flight, outcomes))
        except LeaseLost:
            self._hand_over(delivery, flight)
            raise
        self._take_stock(flight, tally)
        # Settling may have put keys back, or found an old copy to withdraw.
        return None if tally.unavailable or self._urgency() <= WITHDRAWAL else ahead

    def _launch(self, batch: Batch, room: int) -> Flight | None:
        self._check_configuration()
        if self._notice_standing(batch.standing):
            return None
        return launch(self._state, self._scope, batch, room, self._host.now())

    def _settle(self, flight: Flight, outcomes: dict[str, Outcome]) -> tuple[Tally, int]:
        now, progress = self._host.now(), self._state.progress
        tally = settle(self._state, flight, outcomes, now, self._settling_time)
        if tally.answered:
            backoff.note_success(progress)
        size = len(flight.shipments)
        if tally.unavailable is None:
            backoff.widen(progress, size, self._settings.batch)
        elif not self._is_cut_short() and flight.urgency != STUCK:
            backoff.narrow(progress, tally.unavailable, size)
            backoff.note_failure(self._stored, tally.unavailable, self._settings.every, now)
        return tally, self._state.runs.save(
            tally.added_to(self._run, flight, now), self._run_number
        )

    def _take_stock(self, flight: Flight, tally: Tally) -> None:
        self._run = tally.added_to(self._run, flight, self._host.now())
        self._recovering |= self._was_failing and tally.answered
        if (failure := tally.unavailable) and not self._is_cut_short():
            if flight.urgency == STUCK:
                self._stuck = failure
            streak = self._state.progress.streak
            if not backoff.is_worth_going_on(failure, flight.urgency, streak, self._recovering):
                self._run = replace(self._run, error=failure.reason)
        if self._on_progress:
            self._on_progress(self._run, self._state.agenda.backlog)

    def _urgency(self) -> int:
        return self._state.agenda.urgency(WITHDRAWAL if self._stuck else STUCK)

    def _begin(self, manual: bool) -> None:
        now = self._host.now()
        recover(self._state, now, self._settling_time)
        if manual:
            fire_timers(self._state, REFUSED_WITHDRAWAL, math.inf, now)

    def _take_in(self) -> bool:
        """Read the log to its end. True if rights may have changed."""

        def step() -> News:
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

    def _survey(self, agent: DataSyncAgent) -> None:
        standing = current_standing(self._host, self._scope.principal)
        found = survey(agent, self._state, noted_version(self._host, self._stored.id), probe=True)

        def step() -> str:
            self._check_configuration()
            self._notice_standing(standing)
            return act_on(found, self._stored, self._host.now())

        self._run = replace(self._run, notice=self._tenure.transact(step))

    def _notice_standing(self, standing: str | None) -> bool:
        if standing == self._state.progress.standing:
            return False
        self._state.progress.standing = standing
        requests.recheck(self._state, self._host.now(), OPENED)
        return True

    def _check_configuration(self) -> None:
        if self._stored.configuration.revision != self._revision:
            raise _Reconfigured

    def _may_send(self) -> bool:
        return self._tenure.valid and not self._is_cut_short()

    def _is_cut_short(self) -> bool:
        return self._outdated or self._stop.is_set()

    def _take_batch(self, agent: DataSyncAgent) -> Batch:
        viewer, urgency = Viewer(self._scope, agent, self._state), self._urgency()
        size = 1 if urgency in (STUCK, DEFERRED) else self._settings.batch
        batch = take_batch(
            self._host, self._state, viewer, urgency, size, share=len(self._store.agents) > 1
        )
        self._last_load_took = self._host.now() - batch.loaded_at
        return batch

    def _load_ahead(self, agent: DataSyncAgent) -> Batch | None:
        if max(self._last_load_took, self._last_send_took) > FRESH_FOR:
            return None  # It would be too old to send, and be loaded twice.
        # A walk for rights would miss the keys in flight, which are not in the ledger yet.
        if WITHDRAWAL < self._urgency() < NOTHING:
            with suppress(Exception):  # It comes up again once the flight is settled.
                return self._take_batch(agent)
        return None

    def _await(self, delivery: Future[dict[str, Outcome]], flight: Flight) -> dict[str, Outcome]:
        timeout, started = self._settings.timeout, time.monotonic()
        deadline = started + PATIENCE * timeout
        while (now := time.monotonic()) < deadline:
            if wait([delivery], min(timeout / 4, _LOOK_EVERY)).done:
                return delivery.result()
            if self._stop.is_set():
                deadline = min(deadline, now + _GRACE_ON_STOP)
            # This also renews the lease.
            revision = self._tenure.transact(lambda: self._stored.configuration.revision)
            self._outdated = revision != self._revision
        hung = Unavailable(f"No outcome within {now - started:.0f} s.", unanswered=True)
        return dict.fromkeys((shipment.key for shipment in flight.shipments), hung)

    def _hand_over(self, delivery: Future[dict[str, Outcome]], flight: Flight) -> None:
        """Tell the job that took over what this one may have sent after it."""
        self._tenure.end()
        wait([delivery], PATIENCE * self._settings.timeout)
        keys = [shipment.key for shipment in flight.shipments]

        def step() -> None:
            if not self._stored.configuration.removed:
                now = self._host.now()
                self._store.request(self._stored, now, "doubt", keys, self._settling_time)

        self._session.transact(step)

    def _finish(self, failure: Unavailable | None = None, *, recovered: bool = False) -> None:
        now, progress = self._host.now(), self._state.progress
        self._run = replace(self._run, seconds=now - self._run.started)

        def step() -> None:
            if failure:
                backoff.note_failure(self._stored, failure, self._settings.every, now)
            elif recovered and self._agent:
                backoff.note_success(progress)
            if failure or self._agent:
                progress.attempted_at = self._run.started
            progress.seen_at = now
            if self._run.noteworthy:
                self._state.runs.save(self._run, self._run_number)
            self._tenure.release()

        self._tenure.transact(step)
