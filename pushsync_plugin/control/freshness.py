"""Whether an agent's receiver is complete and current enough to be searched."""

from typing import NamedTuple

from pushsync_plugin.host import Host
from pushsync_plugin.storage.agenda import EXPORT, HOST, WITHDRAWAL
from pushsync_plugin.storage.agent import StoredAgent
from pushsync_plugin.storage.store import Store


class Freshness(NamedTuple):
    filled: bool
    """False until the first export is complete, and while a lost index is refilled."""
    rights_wait: float
    """Seconds for which the oldest change of rights has waited to reach the receiver."""
    behind: bool = False
    """Some edit has not reached the receiver yet."""


def freshness(host: Host, store: Store, agent: StoredAgent) -> Freshness:
    state, now = agent.state, host.now()
    exporting = any(route.source == HOST for route, _ in state.agenda.walks(EXPORT))
    oldest = min((item.since for _, item in state.agenda.keys(WITHDRAWAL)), default=now)
    return Freshness(state.progress.receiver is not None and not exporting, now - oldest)
