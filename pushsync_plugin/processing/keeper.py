"""A chain's receiver: its shelf in our storage, and the host for the fields that it has."""

from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, TypeVar

from pushsync_plugin.cycle.intake.requests import LookAgain
from pushsync_plugin.errors import ReceiverError
from pushsync_plugin.host import Host
from pushsync_plugin.processing.results import Marks
from pushsync_plugin.processing.shelves import Kept, Shelf, completed, shelf_of, shelves
from pushsync_plugin.records import EVERYTHING, Facts, Record
from pushsync_plugin.storage.agent import StoredAgent
from pushsync_plugin.storage.ledger import page_of
from pushsync_plugin.storage.opening import open_store
from pushsync_plugin.storage.store import Store

T = TypeVar("T")

_PAGE = 1_000


class Keeper:
    """Each call has a transaction of its own, so any thread may use it."""

    def __init__(self, host: Host, agent_id: str) -> None:
        self.host = host
        self.agent_id = agent_id

    def load(self, keys: Collection[str]) -> dict[str, Record]:
        """The records as the host has them now, whoever may read them."""
        if not keys:
            return {}
        with self.host.snapshot() as snapshot:
            found = snapshot.inspect([*keys], EVERYTHING)
            present = [
                key for key, facts in found.items() if isinstance(facts, Facts) and facts.type
            ]
            loaded = snapshot.load(present, EVERYTHING)
        return {key: record for key, record in loaded.items() if isinstance(record, Record)}

    def as_edited(self, records: Mapping[str, Record]) -> Mapping[str, Any]:
        with open_store(self.host) as (_, store):
            return completed(records, shelves(store).values(), ())

    def kept(self, keys: Collection[str]) -> dict[str, Kept]:
        with open_store(self.host) as (_, store):
            shelf = shelf_of(store, self.agent_id)
            return {key: shelf.get(key) for key in keys}

    def keys(self) -> Iterator[str]:
        cursor = None
        while True:
            with open_store(self.host) as (_, store):
                keys, cursor = page_of(shelf_of(store, self.agent_id).tree, cursor, _PAGE)
            yield from keys
            if cursor is None:
                return

    def keep(self, entries: Mapping[str, Kept | None], news: Collection[str]) -> None:
        """Store or drop entries and, in the same commit, have the other agents look at `news`."""

        def write(store: Store, agent: StoredAgent, shelf: Shelf) -> None:
            for key, kept in entries.items():
                if kept is None:
                    shelf.discard(key)
                else:
                    shelf.put(key, kept)
            # Not a hint, since to an agent that started from now a backfill is no edit.
            for other in store.agents.values() if news else ():
                if other is not agent:
                    LookAgain([*news]).post(store, other, self.host.now())

        self._transact(write)

    def mark(self, marks: Mapping[str, Marks], outdated: Collection[str]) -> None:
        """Say what the host holds of ours, and have the chain do the `outdated` again."""

        def write(store: Store, agent: StoredAgent, shelf: Shelf) -> None:
            for key, known in marks.items():
                shelf.set_marks(key, known)
            if outdated:
                LookAgain([*outdated], force=True).post(store, agent, self.host.now())

        self._transact(write)

    def _transact(self, write: Callable[[Store, StoredAgent, Shelf], T]) -> T:
        with open_store(self.host) as (session, store):

            def step() -> T:
                agent = next((a for a in store.agents.values() if a.id == self.agent_id), None)
                if agent is None or agent.configuration.removed:
                    raise ReceiverError("The chain was removed.")
                # A removal must not miss this shelf, nor an agent that is being added this news.
                session.connection.readCurrent(agent.configuration)
                session.connection.readCurrent(store)
                return write(store, agent, shelf_of(store, self.agent_id, create=True))

            return session.transact(step)
