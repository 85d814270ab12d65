"""The values on an agenda. They are stored as plain numbers, text and tuples."""

from enum import IntEnum, IntFlag, StrEnum
from typing import Any, NamedTuple

WHOLE_SITE = ""


class Urgency(IntEnum):
    """The lower, the sooner. A change that fails alone leaves the others' way."""

    STUCK = 0
    """A withdrawal that failed alone. Each cycle tries it first, and then passes over it."""
    WITHDRAWAL = 1
    """Only rights are checked, and only what they call for is sent."""
    EDIT = 2
    EXPORT = 3
    DEFERRED = 4
    """Any other change that failed alone."""
    NOTHING = 5


class Reason(IntFlag):
    """Why a key is looked at. Reasons add up."""

    CHECK = 0
    """Only check its rights."""
    LOAD = 1
    """Compare its content too."""
    CAUSED = 2
    """A cause is known, so if it is gone it is withdrawn without asking."""
    RETRY = 4
    """Send it although this very content was refused."""
    FORCE = 8
    """Send it although the ledger says that it is there."""
    DOUBT = 16
    """Withdraw it although the ledger does not know it."""
    ADMIT = 32
    """It joins an agent that started from now."""
    CREATED = 64
    EDITED = 128
    OPENED = 256
    """It may have become readable, so compare its content unless it is there already."""
    SUSPECT = 512
    """It failed alone, and has not been edited since."""
    OWN_RIGHTS = 1024
    """Its own rights changed, so no rule may keep it if it is deleted."""
    RIGHTS_ABOVE = 2048
    """The rights of an ancestor, or those of the agent, changed."""
    REFILL = 4096
    """A rebuild's new index needs it."""

    AGAIN = LOAD | CAUSED | RETRY
    RESEND = AGAIN | FORCE | DOUBT


class Source(StrEnum):
    """What a walk goes through."""

    HOST = "host"
    LEDGER = "ledger"
    FAILED = "failed"
    MISSING = "missing"


class Timer(StrEnum):
    VISIBILITY = "visibility"
    """The clock alone changes who may read the record."""
    REFUSAL = "refusal"
    REFUSED_WITHDRAWAL = "refused withdrawal"
    SECOND_SEND = "echo"
    """A request got no answer, and has now had its time to land."""
    RECEIPT = "receipt"


class Item(NamedTuple):
    """One key's place on the agenda."""

    urgency: Urgency
    turn: float
    since: float
    reasons: Reason
    stamp: int
    """Rises with each hint for this key."""


class Route(NamedTuple):
    """What names a walk."""

    urgency: Urgency
    source: Source
    root: str
    reasons: Reason
    window: tuple[Any, ...] = ()
    """For an export by date: the field, and the Unix times from which and before which."""


class Walk(NamedTuple):
    """How far a walk has come."""

    urgency: int
    turn: int
    since: float
    stamp: int
    """Rises with each hint for this route."""
    lap: int = 0
    """The stamp when this lap began. If they differ at its end, the walk goes round again."""
    cursor: Any = None
    done: int = 0
    total: int | None = None

    @property
    def remaining(self) -> int:
        return max(1, (self.total or 0) - self.done)
