"""Carries out the audit that the job was asked for."""

from collections.abc import Iterator

from pushsync_plugin.agents.base import DataSyncAgent
from pushsync_plugin.agents.pushing import redact
from pushsync_plugin.cycle.intake.requests import Hold
from pushsync_plugin.cycle.job import Job
from pushsync_plugin.cycle.looking.views import Viewer
from pushsync_plugin.cycle.receiver.audit import Audit, Copies
from pushsync_plugin.cycle.receiver.audit_report import AuditReport, keep_report
from pushsync_plugin.errors import PushSyncError, describe


class Auditor:
    def __init__(self, job: Job, agent: DataSyncAgent, viewer: Viewer) -> None:
        self._job, self._agent, self._viewer = job, agent, viewer
        self._steps: Iterator[Copies] = iter(())
        self.report: AuditReport | None = None
        """Of the audit that is under way."""

    def audit_a_page(self) -> None:
        job, state = self._job, self._job.state
        if self.report is None or self.report.repaired != state.audits.repair:
            audit = Audit(job.host, state, self._agent, self._viewer, state.audits.repair)
            self.report, self._steps = audit.report, audit.steps()
        report = self.report
        try:
            to_mend = next(self._steps, None)
        except PushSyncError as error:
            to_mend, report.error = None, redact(self._agent, describe(error))

        def step() -> None:
            if to_mend is None:
                state.audits.finish()
                keep_report(state, report)
                return
            state.audits.note_progress(report.checked)
            if report.repaired:
                Hold(to_mend).apply(state, job.host.now())

        job.commit(step)
        if to_mend is None:
            self.report = None
