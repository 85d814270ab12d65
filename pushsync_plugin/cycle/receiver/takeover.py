"""Lists a receiver, so that the ledger comes to know every record in it."""

from collections.abc import Iterator
from itertools import islice

from pushsync_plugin.agents.base import DataSyncAgent
from pushsync_plugin.changes import Held
from pushsync_plugin.cycle.intake.requests import Hold
from pushsync_plugin.cycle.job import Job
from pushsync_plugin.storage.ledger import UNSEEN, Entry, State

_PAGE = 1_000


class Takeover:
    """Only keys are taken. The agenda then sends or withdraws each, as it does any other."""

    def __init__(self, job: Job, agent: DataSyncAgent) -> None:
        self._job, self._agent = job, agent
        self.listing: Iterator[Held] | None = None

    def take_a_page(self) -> None:
        state, listing = self._job.state, self.listing
        self.listing = None  # After an error it begins again.
        if listing is None:
            listing = iter(self._agent.listing() or ())
        copies = [(held.key, held.remote_id) for held in islice(listing, _PAGE)]

        def step() -> None:
            strangers = [
                (key, id_) for key, id_ in copies if _is_stranger(state.ledger.get(key), id_)
            ]
            Hold(strangers).apply(state, self._job.host.now())
            if not copies:
                state.contact.note_takeover()

        self._job.commit(step)
        self.listing = listing if copies else None


def _is_stranger(entry: Entry | None, remote_id: str | None) -> bool:
    if entry is None or not entry.was_sent or entry.rights == UNSEEN:
        return True
    return entry.state is State.IN_DOUBT and remote_id != entry.remote_id and bool(remote_id)
