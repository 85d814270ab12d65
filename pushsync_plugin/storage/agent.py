"""All that is stored for one agent. Its configuration lives apart from its running state."""

import math
import secrets
from typing import Any, NamedTuple

from persistent import Persistent

from pushsync_plugin.storage.agenda import ECHO, WITHDRAWAL, Agenda
from pushsync_plugin.storage.counted import Counted
from pushsync_plugin.storage.lanes import Chunk
from pushsync_plugin.storage.ledger import Ledger
from pushsync_plugin.storage.log import Log, microseconds
from pushsync_plugin.storage.runs import RunLog

REPORT, REPAIR, REMOVE_STRAYS = "report", "repair", "remove strays"


class Configuration(Persistent):
    """What administrators write."""

    revision = 1
    """Rises with each edit. A cycle that began with an older one sends no more."""
    paused = False
    retiring = False
    """Its receiver is being emptied, and then it is removed."""
    removed = False
    nudged_at = 0.0
    """When someone last asked for a cycle now."""

    def __init__(
        self,
        agent_type: str,
        principal: str,
        settings: dict[str, Any],
        site: str,
        since: float | None,
    ) -> None:
        self.type = agent_type
        self.principal = principal
        self.settings = settings
        self.site = site
        """The identity of the site that may send."""
        self.since = since
        """For an agent that started from now, that time."""

    def revise(self, now: float, **changes: Any) -> None:
        for name, value in changes.items():
            setattr(self, name, value)
        self.revision += 1
        self.nudge(now)

    def nudge(self, now: float) -> None:
        self.nudged_at = now


class Lease(Persistent):
    """Which job may write the running state. Competing jobs conflict here, and one wins."""

    token: str | None = None
    process: tuple[str, int] = ("", 0)
    until = 0.0


class Progress(Persistent):
    """The job's place in the log, and how it is faring."""

    seen_at: float | None = None
    attempted_at = 0.0
    receiver: str | None = None
    """The identity from the receiver's last Probe."""
    delivered_version = 0
    unconfirmed = False
    """The receiver queues what it gets, and never says that it stored it."""

    receipts_overdue = False
    receipt_problem = ""

    error = ""
    failing_since: float | None = None
    streak = 0
    retry_at = 0.0
    stalled_urgency = 0
    """The back-off holds only work of this urgency or less, so a withdrawal gets its try."""
    narrowed_to: float | None = None
    """A smaller batch size, after a failure."""
    safe_size: int | None = None
    """Half the size of the last batch that may have been too large to get an answer."""

    rebuild: str | None = None
    rebuild_receiver: str | None = None
    audit_wanted: str | None = None
    audit_checked = 0

    def __init__(self, log: Log, now: float, standing: str | None) -> None:
        self.pointer = log.last
        self.hints_read = log.hints
        self.version = microseconds(now)
        self.standing = standing
        self.swept_at = now


class FailedRecord(NamedTuple):
    key: str
    reason: str
    at: float
    attempts: int
    type: str
    fingerprint: int
    withdrawal: bool


class StoredAgent(Persistent):
    def __init__(
        self, name: str, configuration: Configuration, progress: Progress, now: float
    ) -> None:
        self.name = name
        self.id = secrets.token_hex(8)
        self.signing_key = secrets.token_bytes(32)
        self.created_at = now
        self.configuration = configuration
        self.state = RunningState(progress)


class RunningState(Persistent):
    """What the holder of the lease writes."""

    def __init__(self, progress: Progress) -> None:
        self.lease = Lease()
        self.progress = progress
        self.agenda = Agenda()
        self.runs = RunLog()
        self.flight = Chunk(())
        """The changes being sent, which are in doubt until they are settled."""
        self.audit = Chunk(None)
        self.admitted = Counted()
        """The keys in the scope of an agent that started from now."""
        self.forget_receiver()

    def forget_receiver(self) -> None:
        self.ledger = Ledger()
        self.failures = Counted()
        self.tickets = Counted()
        self.missing = Counted()
        """Keys that are gone from the host with no logged cause."""

    def failure(self, key: str) -> FailedRecord | None:
        value = self.failures.get(key)
        return value and FailedRecord(key, *value)

    def strangers(self, keys: list[str]) -> list[str]:
        return [key for key in keys if key not in self.failures and not self.ledger.get(key)]

    def next_echo(self) -> float | None:
        """When a key whose request got no answer goes once more."""
        return next((at for _, at in self.agenda.due(ECHO, math.inf, 1)), None)

    @property
    def receiver_is_empty(self) -> bool:
        """It holds nothing of ours, and no late request can still put anything there."""
        withdrawing = next(self.agenda.keys(WITHDRAWAL), None)
        return not (self.ledger.size or self.next_echo() or withdrawing)

    @property
    def too_many_missing(self) -> bool:
        return self.missing.size * 5 > self.ledger.size
