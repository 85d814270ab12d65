"""Brings processors' results into the records that an agent loads."""

from collections.abc import Callable, Mapping
from functools import partial

from pushsync_plugin.agents.base import DataSyncAgent
from pushsync_plugin.host import Host
from pushsync_plugin.processing.agent import ProcessorsAgent
from pushsync_plugin.processing.keeper import Keeper
from pushsync_plugin.processing.shelves import completed, drop_shelf, shelves
from pushsync_plugin.records import Failure, Record
from pushsync_plugin.storage.session import Session
from pushsync_plugin.storage.store import Store, find_store


def join(
    host: Host, store: Store, agent_id: str, agent: DataSyncAgent
) -> Callable[[Mapping[str, Record | Failure]], Mapping[str, Record | Failure]]:
    is_chain = isinstance(agent, ProcessorsAgent)
    if isinstance(agent, ProcessorsAgent):
        agent.keeper = Keeper(host, agent_id)
    return partial(_complete, host, store, not is_chain)


def leave(host: Host, store: Store, agent_id: str) -> None:
    drop_shelf(store, agent_id)


def _complete(
    host: Host, store: Store | None, fill: bool, records: Mapping[str, Record | Failure]
) -> Mapping[str, Record | Failure]:
    """Without `fill`, as for a chain, the records are only rid of what was written back."""
    if not records or not store or not (earlier := shelves(store)):
        return records
    # A mark is made before its write-back and dropped after the next. The host's snapshot lies
    # between the agent's view and this one, so one of the two has each mark that matters.
    with Session(host.db) as session:
        store = find_store(host.container(session.connection))
        later = [*shelves(store).values()] if store else []
        return completed(records, [*earlier.values(), *later], later if fill else [])
