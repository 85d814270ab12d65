"""A chain of processors as an agent, on the same log, agenda and ledger as any other."""

import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from itertools import takewhile
from typing import Any

from zope import schema

from pushsync_plugin.agents.base import DataSyncAgent
from pushsync_plugin.changes import EVENTS, Change, Held, Outcome, Outcomes, Unavailable
from pushsync_plugin.cycle.sending.push import PATIENCE
from pushsync_plugin.distributed import celery_workers
from pushsync_plugin.errors import AgentUnavailable, ReceiverError, SettingError, describe
from pushsync_plugin.fields import ByteSize, Seconds, Words
from pushsync_plugin.parsing.rules import parse_rule
from pushsync_plugin.processing.chain import Chain, Limits, Processed
from pushsync_plugin.processing.keeper import Keeper
from pushsync_plugin.processing.registry import load_processor
from pushsync_plugin.processing.remote import on_workers
from pushsync_plugin.processing.write_back import deliver
from pushsync_plugin.records import Record
from pushsync_plugin.settings import IAgentSettings, fields_of

LONGEST_CHAIN = 10
_KEPT_AT_ONCE = 32
_COMMON = fields_of(IAgentSettings)


class IProcessorsSettings(IAgentSettings):
    chain = Words(
        title="Processors",
        description='The processors, in the order in which they run. See "pushsync processors".',
        default=("text", "language"),
    )
    run_on = schema.Choice(
        title="Where they run",
        description="In threads beside the job, or on Celery workers.",
        values=("threads", "celery"),
        default="threads",
    )
    parallel = schema.Int(
        title="Records at once",
        description="How many threads there are, or how many records are with Celery at a time.",
        default=2,
        min=1,
        max=256,
    )
    memory = ByteSize(
        title="Memory limit",
        description="A record for which a processor needs more than this fails.",
        default=1_000_000_000,
        min=50_000_000,
        max=10**12,
    )
    max_file_size = ByteSize(
        title="Largest file",
        description="A record whose file a processor needs fails if the file is larger.",
        default=1_000_000_000,
        min=1,
    )
    timeout = Seconds(
        title="Time-out",
        description="Seconds that one processor may take for one record, which then fails.",
        default=_COMMON["timeout"].default,
        min=_COMMON["timeout"].min,
        max=_COMMON["timeout"].max,
    )
    batch = schema.Int(
        title="Batch size",
        description="Most records processed before newer edits get their turn.",
        default=_KEPT_AT_ONCE,
        min=1,
        max=_COMMON["batch"].max,
    )


class ProcessorsAgent(DataSyncAgent):
    title = "A chain of processors, which fill in fields such as a file's text and its language"
    schema = IProcessorsSettings
    connection_fields = ("run_on", "parallel", "memory", "max_file_size")
    keeper: Keeper
    """Given by the enricher, when the agent is made."""

    @classmethod
    def check_settings(cls, settings: Any) -> None:
        if not 0 < len(settings.chain) <= LONGEST_CHAIN:
            raise SettingError("chain", f"A chain has 1 to {LONGEST_CHAIN} processors.")
        try:
            for name in settings.chain:
                load_processor(name)
        except AgentUnavailable as error:
            raise SettingError("chain", str(error)) from None
        if settings.omit:
            raise SettingError("omit", 'Set "omit" on the agents that send, not on processors.')
        if any(parse_rule(rule).events != frozenset(EVENTS) for rule in settings.rules):
            raise SettingError(
                "rules", "Processors must follow every change, so their rules can name no event."
            )

    @cached_property
    def _chain(self) -> Chain:
        settings = self.settings
        return Chain(
            settings.chain, Limits(settings.timeout, settings.memory, settings.max_file_size)
        )

    def takes(self, record: Record) -> bool:
        return self._chain.takes(record)

    def essence(self, record: Record) -> bytes:
        return self._chain.digest(record).encode()

    def render(self, record: Record) -> bytes:
        return b""

    def push(self, changes: Sequence[Change]) -> Outcomes:
        records = {change.key: change.record for change in changes if change.record}
        outcomes: dict[str, Outcome] = {}
        done: dict[str, Any] = {change.key: None for change in changes if change.is_withdrawal}
        left = Unavailable("The batch took too long. The rest follows in smaller ones.")
        try:
            try:
                for key, processed in self._process(records):
                    done[key] = records[key], processed
                    if len(done) >= _KEPT_AT_ONCE:
                        some, done = done, {}
                        outcomes |= deliver(self.keeper, self._chain, some)
            finally:
                if done:
                    outcomes |= deliver(self.keeper, self._chain, done)
        except Exception as error:
            left = Unavailable(describe(error))
        return {change.key: outcomes.get(change.key, left) for change in changes}

    def test(self) -> str:
        next(self.listing(), None)
        ready = f"The processors are installed: {', '.join(self._chain.processors)}."
        if self.settings.run_on != "celery":
            return ready
        workers = celery_workers(self.keeper.host)
        from pushsync_plugin.distributed.serving import introduce

        return f"{ready} A worker answered: {workers.call(introduce, {}, patience=10)}."

    def listing(self) -> Iterator[Held]:
        try:
            yield from map(Held, self.keeper.keys())
        except Exception as error:
            raise ReceiverError(describe(error)) from error

    def _process(self, records: dict[str, Record]) -> Iterator[tuple[str, Processed]]:
        """As many as can be done before the job stops, or takes this agent to hang."""
        spare = PATIENCE - len(self._chain.processors) - 2
        deadline = time.monotonic() + spare * self.settings.timeout

        def in_time(_: Record) -> bool:
            return time.monotonic() < deadline and self.context.may_send()

        def here(record: Record) -> Processed | None:
            if not in_time(record):
                return None
            return self._chain.run(record, self.keeper.kept([record.key])[record.key])

        local = [*records.values()]
        if self.settings.run_on == "celery" and records:
            waiting, local = takewhile(in_time, local), []
            for key, answer in on_workers(
                self.keeper, self._chain, waiting, self.settings.parallel
            ):
                if answer:
                    yield key, answer
                else:  # The ledger is about to note this version, which only we still have.
                    local.append(records[key])
        threads = ThreadPoolExecutor(self.settings.parallel, "pushsync processor")
        try:
            for record, processed in zip(local, threads.map(here, local), strict=True):
                if processed:
                    yield record.key, processed
        finally:
            threads.shutdown(cancel_futures=True)
