"""Takes the most urgent work from the agenda and looks at it."""

from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

from pushsync_plugin.cycle.looking.sharing import shared_view
from pushsync_plugin.cycle.looking.views import Sighting, Viewer
from pushsync_plugin.host import Host, Snapshot
from pushsync_plugin.records import Page
from pushsync_plugin.storage.agenda import (
    FAILED,
    HOST,
    LEDGER,
    LOAD,
    WHOLE_SITE,
    WITHDRAWAL,
    Item,
    Route,
    Walk,
)
from pushsync_plugin.storage.agent import RunningState


class Stretch(NamedTuple):
    route: Route
    taken: Walk
    cursor: Any
    steps: int


@dataclass(frozen=True)
class Batch:
    urgency: int
    since: float
    keys: dict[str, Item]
    stretches: list[Stretch]
    standing: str | None
    sightings: list[Sighting]
    loaded_at: float


def take_batch(
    host: Host, state: RunningState, viewer: Viewer, urgency: int, size: int, *, share: bool = False
) -> Batch:
    """A batch of one urgency: single keys first, then a stretch of each walk in turn."""
    now, rights_only = host.now(), urgency <= WITHDRAWAL
    keys = dict(islice(state.agenda.keys(urgency), size))
    wanted = {key: item.reasons for key, item in keys.items()}
    stretches: list[Stretch] = []
    window: tuple[Any, ...] = ()
    with host.snapshot() as snapshot:
        for route, walk in islice(state.agenda.walks(urgency), size):
            # Dates apply to a whole batch, so an export by date goes alone.
            if len(wanted) >= size or window or (route.window and wanted):
                break
            page = _page_along(route, walk.cursor, size - len(wanted), state, snapshot)
            if walk.cursor is None and page.cursor is not None:
                walk = walk._replace(total=_estimate(route, state, snapshot))
            for key in page.keys:
                wanted[key] = wanted.get(key, 0) | route.reasons
            stretches.append(Stretch(route, walk, page.cursor, len(page.keys)))
            window = route.window
        sinces = [item.since for item in keys.values()] + [each.taken.since for each in stretches]
        look = partial(viewer.look, snapshot, wanted, window, rights_only)
        loads_all = wanted and not rights_only and all(each & LOAD for each in wanted.values())
        if share and viewer.outlook and loads_all:
            progress = state.progress
            question = (viewer.outlook, progress.standing, window, wanted)
            standing, sightings = shared_view(
                host, question, progress.pointer, max(sinces), now, look
            )
        else:
            standing, sightings = look()
    return Batch(urgency, min(sinces, default=now), keys, stretches, standing, sightings, now)


def strike(batch: Batch, state: RunningState) -> None:
    """Remove the batch's work from the agenda."""
    for key, item in batch.keys.items():
        state.agenda.remove(key, item)
    for stretch in batch.stretches:
        state.agenda.advance(*stretch)


def _page_along(
    route: Route, cursor: Any, limit: int, state: RunningState, snapshot: Snapshot
) -> Page:
    if route.source == HOST:
        return snapshot.walk(route.root or None, cursor, limit)
    if route.source == LEDGER:
        return state.ledger.walk(route.root, cursor, limit)
    return (state.failures if route.source == FAILED else state.missing).page(cursor, limit)


def _estimate(route: Route, state: RunningState, snapshot: Snapshot) -> int | None:
    if route.source == HOST:
        return snapshot.count(route.root or None)
    if route.source == LEDGER:
        return state.ledger.size if route.root == WHOLE_SITE else None
    return (state.failures if route.source == FAILED else state.missing).size
