"""Brings processors' results into the records that an agent loads."""

from collections.abc import Mapping

from pushsync_plugin.host import Host
from pushsync_plugin.records import Failure, Record
from pushsync_plugin.storage.agent import StoredAgent
from pushsync_plugin.storage.results import completed, shelves
from pushsync_plugin.storage.session import Session
from pushsync_plugin.storage.store import find_store


def complete(
    host: Host, agent: StoredAgent, fill: bool, records: Mapping[str, Record | Failure]
) -> Mapping[str, Record | Failure]:
    """Without `fill`, as for a chain, the records are only rid of what was written back."""
    store = agent._p_jar and find_store(host.container(agent._p_jar))
    if not records or not store or not (earlier := shelves(store)):
        return records
    # A mark is made before its write-back and dropped after the next. The host's snapshot lies
    # between the agent's view and this one, so one of the two has each mark that matters.
    with Session(host.db) as session:
        store = find_store(host.container(session.connection))
        later = [*shelves(store).values()] if store else []
        return completed(records, [*earlier.values(), *later], later if fill else [])
