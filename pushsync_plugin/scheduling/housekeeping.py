"""What must be done whether or not there are agents, and which jobs there are to schedule."""

from typing import NamedTuple

from pushsync_plugin.control import removal
from pushsync_plugin.control.enabling import disable
from pushsync_plugin.control.monitoring import notices
from pushsync_plugin.cycle.agents import common_settings
from pushsync_plugin.cycle.intake.sequencer import sequence
from pushsync_plugin.cycle.looking.sharing import forget_stale_views
from pushsync_plugin.errors import NotEnabled
from pushsync_plugin.host import Host
from pushsync_plugin.storage.agent import StoredAgent
from pushsync_plugin.storage.opening import open_store
from pushsync_plugin.storage.store import Store


class Schedule(NamedTuple):
    name: str
    every: float
    nudged_at: float
    """When this changes, someone wants a cycle now."""
    wakes: bool = True
    """Whether a commit starts a cycle at once. An agent whose `every` was set keeps to it."""
    has_news: bool = False
    """The log has entries that it has not read."""


def keep_house(host: Host) -> list[Schedule]:
    """Empty the lanes, finish removals and send notices. A scheduler calls this often."""
    forget_stale_views(host)
    try:
        with open_store(host) as (session, store):
            sequence(host, session, store)
            removal.follow_up(host, session, store)
            closed = store.id if store.closing and not store.agents else None
            schedules = [_schedule_of(store, agent) for agent in store.agents.values()]
    except NotEnabled:
        return []
    if closed:
        disable(host, only=closed)
    notices.check(host)
    return schedules


def _schedule_of(store: Store, agent: StoredAgent) -> Schedule:
    configuration = agent.configuration
    return Schedule(
        agent.name,
        common_settings(configuration).every,
        configuration.nudged_at,
        wakes="every" not in configuration.settings,
        has_news=agent.state.progress.pointer < store.log.last,
    )
