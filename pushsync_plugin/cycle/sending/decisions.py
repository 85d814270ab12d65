"""What to do about one key, given what the host shows and what the ledger holds."""

from collections.abc import Iterable, Iterator
from enum import Enum
from typing import NamedTuple

from pushsync_plugin.changes import ADDED, CHANGED
from pushsync_plugin.cycle.looking.views import Verdict, View
from pushsync_plugin.storage.agent import RunningState
from pushsync_plugin.storage.failures import FailedRecord
from pushsync_plugin.storage.ledger import UNKNOWN, Entry, State
from pushsync_plugin.storage.work import Reason


class Action(Enum):
    SEND = "send"
    WITHDRAW = "withdraw"
    COPY = "copy"
    """The live index has it as it is, so only a rebuild's new index gets it."""
    KEEP = "keep"
    NOTE = "note"
    """Remember it without sending, since the rules want only its later events."""
    FORGET = "forget"
    ASK = "ask"
    """It is gone with no logged cause, which may be a fault of the host."""


class Decision(NamedTuple):
    view: View
    entry: Entry | None
    action: Action


def decide_all(state: RunningState, views: Iterable[View]) -> Iterator[Decision]:
    ledger, failures = state.ledger, state.failures
    any_failures, is_rebuilding = failures.size, state.rebuild.token is not None
    for view in views:
        entry = ledger.get(view.key)
        failure = failures.get(view.key) if any_failures else None
        action = decide(view, entry, failure)
        if is_rebuilding and action is Action.KEEP and _is_to_be_copied(view, entry):
            action = Action.COPY
        yield Decision(view, entry, action)


def _is_to_be_copied(view: View, entry: Entry | None) -> bool:
    is_there = entry is not None and entry.was_sent
    return is_there and view.verdict is Verdict.WANTED and Reason.REFILL in view.reasons


def decide(view: View, entry: Entry | None, failure: FailedRecord | None) -> Action:
    match view.verdict:
        case Verdict.WANTED if not (failure and _was_refused_as_it_is(view, failure)):
            return _decide_wanted(view, entry, failure)
        case Verdict.WANTED | Verdict.BROKEN:
            # The old copy stays at the receiver, unless it now shows too much.
            if entry and entry.was_sent and entry.rights != view.rights:
                return _withdraw(view, entry)
            return Action.KEEP
        case Verdict.BEFORE_START if entry and entry.state is State.KEPT:
            return Action.WITHDRAW  # The copy is of an earlier record with this key.
        case Verdict.PASSED | Verdict.BEFORE_START:
            return Action.KEEP
        case Verdict.KEPT:
            return Action.KEEP if entry and entry.was_sent else Action.FORGET
        case Verdict.GONE if entry and _vanished(view, entry):
            return Action.ASK
        case Verdict.GONE if entry and not entry.silent_removal:
            return _withdraw(view, entry)
    if entry is None:
        # A container is at the receiver only if its key was once sent as a record's.
        doubted = Reason.RESEND if view.verdict is Verdict.CONTAINER else Reason.DOUBT
        may_be_there = doubted in view.reasons
        return Action.WITHDRAW if may_be_there else Action.KEEP
    return _withdraw(view, entry) if entry.was_sent else Action.FORGET


def _was_refused_as_it_is(view: View, failure: FailedRecord) -> bool:
    return failure.fingerprint == view.fingerprint and Reason.RETRY not in view.reasons


def _vanished(view: View, entry: Entry) -> bool:
    """Nothing explains why it is gone."""
    was_there = entry.fingerprint != UNKNOWN and entry.state is not State.KEPT
    return was_there and Reason.CAUSED not in view.reasons


def _decide_wanted(view: View, entry: Entry | None, failure: FailedRecord | None) -> Action:
    events = view.events
    if entry is None:
        wanted = (ADDED if view.is_new else CHANGED) in events or failure is not None
        return Action.SEND if wanted else Action.NOTE
    changed = entry.fingerprint != view.fingerprint
    if entry.state is State.NOTED:
        wanted = (ADDED in events and not entry.known) or (CHANGED in events and changed)
        return Action.SEND if wanted else Action.KEEP
    is_surely_there = entry.state in (State.HELD, State.PENDING) and not failure
    if not is_surely_there or Reason.FORCE in view.reasons:
        return Action.SEND
    has_other_rights = entry.rights != view.rights
    return Action.SEND if changed and (CHANGED in events or has_other_rights) else Action.KEEP


def _withdraw(view: View, entry: Entry) -> Action:
    asked_already = entry.state is State.LEAVING and Reason.DOUBT not in view.reasons
    return Action.KEEP if asked_already else Action.WITHDRAW
