"""The files that go with an agent when it is removed."""

from collections.abc import Callable

from pushsync_plugin.agents.base import AgentContext
from pushsync_plugin.cycle.agents import is_in_a_copy, type_of
from pushsync_plugin.cycle.receiver.version_note import forget_note, forget_versions
from pushsync_plugin.host import Host
from pushsync_plugin.settings import plain_settings
from pushsync_plugin.storage.agent import StoredAgent
from pushsync_plugin.storage.session import Session
from pushsync_plugin.storage.store import find_store

Afterwards = Callable[[], None]
"""Deletes files, so it is called only once the removal has committed."""


def files_of(host: Host, agent: StoredAgent) -> Afterwards:
    configuration, agent_id = agent.configuration, agent.id
    agent_type = None if is_in_a_copy(host, agent) else type_of(configuration)
    context = AgentContext(configuration.successor or agent.name, host.data_dir)
    stored = configuration.settings

    def delete() -> None:
        forget_note(host, agent_id)
        if agent_type:
            agent_type.discard(plain_settings(agent_type.schema, stored, host.data_dir), context)

    return delete


def delete_files_if_removed(host: Host, session: Session, agent: StoredAgent) -> None:
    """A job that was at work during the removal may have written them again."""
    session.refresh()
    if agent.configuration.removed:
        store = find_store(host.container(session.connection))
        if store is None or not store.has_name(agent.name):
            files_of(host, agent)()
        if store is None:
            forget_versions(host)
