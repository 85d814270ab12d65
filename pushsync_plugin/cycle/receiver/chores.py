"""What a job does once its agenda is empty: mass deletions, swapping an index, and audits."""

from collections.abc import Iterator
from dataclasses import asdict

from pushsync_plugin.agents.base import DataSyncAgent
from pushsync_plugin.agents.pushing import redact
from pushsync_plugin.cycle.intake import requests
from pushsync_plugin.cycle.lease import Tenure
from pushsync_plugin.cycle.receiver.audit import Audit, Copies
from pushsync_plugin.errors import PushSyncError, ReceiverError, describe
from pushsync_plugin.host import Host
from pushsync_plugin.storage.agenda import NOTHING
from pushsync_plugin.storage.agent import REMOVE_STRAYS, REPORT, RunningState, StoredAgent

_TRIES_TO_RESUME = 3


def has_chores(state: RunningState) -> bool:
    return bool(_has_few_missing(state) or state.progress.rebuild or state.progress.audit_wanted)


def _has_few_missing(state: RunningState) -> bool:
    return state.missing.size > 0 and not state.too_many_missing


class Chores:
    def __init__(
        self, host: Host, stored: StoredAgent, tenure: Tenure, live: DataSyncAgent
    ) -> None:
        self._host, self._stored, self._tenure, self._live = host, stored, tenure, live
        self._state = stored.state
        self._audit: tuple[Audit, Iterator[Copies]] | None = None
        self.rebuilt: DataSyncAgent | None = None
        """During a rebuild, the agent for the new index."""

    @property
    def is_auditing(self) -> bool:
        """An audit cannot be resumed, so a cycle that has begun one should finish it."""
        return self._audit is not None

    def close(self) -> None:
        if self.rebuilt:
            self.rebuilt.close()
        self.rebuilt = None

    def join_rebuild(self) -> None:
        """From here on, whatever is sent goes to the new index too."""
        if (token := self._state.progress.rebuild) and self.rebuilt is None:
            try:
                self.rebuilt = self._live.begin_rebuild(token)
                self._fill(self.rebuilt)
            except PushSyncError as error:
                self._give_up_if_stuck(error)
                raise

    def step(self) -> bool:
        """Do a little, so that urgent work can come between. False if there is nothing to do."""
        state = self._state
        if _has_few_missing(state):
            self._tenure.transact(lambda: requests.release_missing(state, self._host.now()))
        elif state.progress.rebuild and self.rebuilt:
            self._fill(self.rebuilt)
            if state.agenda.urgency() == NOTHING:
                self._swap(state.progress.rebuild)
        elif state.progress.audit_wanted:
            self._audit_a_page()
        else:
            return False
        return True

    def _give_up_if_stuck(self, error: PushSyncError) -> None:
        """The live index has just answered, and a new one that does not must not hold it up."""
        progress = self._state.progress
        if progress.rebuild_receiver is None or progress.streak >= _TRIES_TO_RESUME:
            self._tenure.transact(lambda: setattr(progress, "rebuild", None))
            raise ReceiverError(f"The rebuild is given up, and the old index stays. {error}")

    def _fill(self, rebuilt: DataSyncAgent) -> None:
        """Fill the new index from the start, if it is not the one that was being filled."""
        probe, progress = rebuilt.probe(), self._state.progress
        identity = probe.identity if probe else ""

        def start_over() -> None:
            progress.rebuild_receiver = identity
            self._state.agenda.add_walk(requests.REFILL, self._host.now())

        if identity != progress.rebuild_receiver:
            self._tenure.transact(start_over)

    def _swap(self, token: str) -> None:
        self._live.finish_rebuild(token)
        swapped, progress = self._live.probe(), self._state.progress

        def note_swap() -> None:
            progress.rebuild, progress.delivered_version = None, 0
            progress.receiver = swapped.identity if swapped else None
            requests.retry_all(self._state, self._host.now())

        self._tenure.transact(note_swap)
        self.close()

    def _audit_a_page(self) -> None:
        progress = self._state.progress
        wanted = progress.audit_wanted
        repair = wanted != REPORT
        if self._audit is None or self._audit[0].report.repaired != repair:
            audit = Audit(self._host, self._stored, self._live)
            audit.report.repaired = repair
            pointless = wanted == REMOVE_STRAYS and audit.report.source == "ledger"
            self._audit = audit, iter(()) if pointless else audit.steps()
        report = self._audit[0].report
        try:
            to_mend = next(self._audit[1], None)
        except PushSyncError as error:
            if wanted == REMOVE_STRAYS:
                raise
            to_mend, report.error = None, redact(self._live, describe(error))

        def note_page() -> None:
            progress.audit_checked = report.checked
            if to_mend is None:
                progress.audit_wanted, progress.audit_checked = None, 0
                if wanted != REMOVE_STRAYS or report.checked:
                    self._state.audit.value = asdict(report)
            elif repair:
                requests.hold(self._state, self._host.now(), to_mend)

        self._tenure.transact(note_page)
        if to_mend is None:
            self._audit = None
