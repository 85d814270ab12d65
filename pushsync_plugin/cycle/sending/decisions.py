"""What to do about one key, given what the host shows and what the ledger holds."""

from enum import Enum

from pushsync_plugin.changes import ADDED, CHANGED
from pushsync_plugin.cycle.looking.views import Sighting, Verdict
from pushsync_plugin.storage.agenda import CAUSED, DOUBT, FORCE, RETRY
from pushsync_plugin.storage.agent import FailedRecord
from pushsync_plugin.storage.ledger import HELD, IN_DOUBT, LEAVING, NOTED, UNKNOWN, Entry


class Action(Enum):
    SEND = "send"
    WITHDRAW = "withdraw"
    KEEP = "keep"
    NOTE = "note"
    """Remember it without sending, since the rules want only its later events."""
    FORGET = "forget"
    ASK = "ask"
    """It is gone with no logged cause, which may be a fault of the host."""


def decide(
    sighting: Sighting, entry: Entry | None, failure: FailedRecord | None, is_new: bool
) -> Action:
    """`is_new` is false for a record from before the agent started, first seen as an edit."""
    match sighting.verdict:
        case Verdict.WANTED if not _refused_before(sighting, failure):
            return _decide_wanted(sighting, entry, failure, is_new)
        case Verdict.WANTED | Verdict.BROKEN:
            # The old copy stays at the receiver, unless it now shows too much.
            if entry and entry.state != NOTED and entry.exposure != sighting.exposure:
                return _withdraw(sighting, entry)
            return Action.KEEP
        case Verdict.PASSED | Verdict.BEFORE_START:
            return Action.KEEP
        case Verdict.GONE if entry:
            if entry.silent_removal:
                return Action.FORGET
            caused = sighting.reasons & CAUSED or entry.fingerprint == UNKNOWN
            return _withdraw(sighting, entry) if caused else Action.ASK
    if entry is None:
        in_doubt = sighting.reasons & DOUBT and sighting.verdict is not Verdict.CONTAINER
        return Action.WITHDRAW if in_doubt else Action.KEEP
    return Action.FORGET if entry.state == NOTED else _withdraw(sighting, entry)


def _refused_before(sighting: Sighting, failure: FailedRecord | None) -> bool:
    return (
        failure is not None
        and failure.fingerprint == sighting.fingerprint
        and not sighting.reasons & RETRY
    )


def _decide_wanted(
    sighting: Sighting, entry: Entry | None, failure: FailedRecord | None, is_new: bool
) -> Action:
    events = sighting.events
    if entry is None:
        wanted = (ADDED if is_new else CHANGED) in events or failure is not None
        return Action.SEND if wanted else Action.NOTE
    changed = entry.fingerprint != sighting.fingerprint
    if entry.state == NOTED:
        wanted = (ADDED in events and not entry.known) or (CHANGED in events and changed)
        return Action.SEND if wanted else Action.KEEP
    if entry.state in (IN_DOUBT, LEAVING) or failure or sighting.reasons & FORCE:
        return Action.SEND
    newly_exposed = entry.state == HELD and entry.exposure != sighting.exposure
    return Action.SEND if changed and (CHANGED in events or newly_exposed) else Action.KEEP


def _withdraw(sighting: Sighting, entry: Entry) -> Action:
    asked_already = entry.state == LEAVING and not sighting.reasons & DOUBT
    return Action.KEEP if asked_already else Action.WITHDRAW
