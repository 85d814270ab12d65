"""Copies the lanes, and a host's outbox, into the log."""

import threading
from collections.abc import Sequence
from functools import partial
from itertools import islice
from typing import Any

from pushsync_plugin.host import Host
from pushsync_plugin.storage.log import HISTORY
from pushsync_plugin.storage.session import Session
from pushsync_plugin.storage.store import Store

_AT_ONCE = 5_000

# Sequencers in other processes conflict and retry; those in this one can simply wait.
_one_at_a_time = threading.Lock()


def sequence(host: Host, session: Session, store: Store) -> None:
    """Bring all that was committed before this call into the log, in small commits."""
    with _one_at_a_time:
        full = True
        while full:
            with host.outbox(_AT_ONCE) as relayed:
                full = session.transact(partial(copy_to_log, store, relayed), "logged edits")


def copy_to_log(store: Store, relayed: Sequence[tuple[float, tuple[Any, ...]]]) -> bool:
    changes = list(relayed)
    for lane in store.lanes.in_use():
        if entries := list(islice(lane.unread(), max(0, _AT_ONCE - len(changes)))):
            lane.watermark.number = entries[-1][0]
            changes += [entry[1:] for entry in entries]
    if changes:
        changes.sort(key=lambda change: change[0])
        store.log.extend(changes)
        if store.log.size > 2 * HISTORY:
            store.log.trim({a.id: a.state.progress.pointer for a in store.agents.values()})
    return len(changes) >= _AT_ONCE
