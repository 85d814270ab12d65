"""The one hook by which an optional feature adds to records. See `interfaces.IEnricher`."""

from collections.abc import Callable, Iterable
from functools import cache, reduce
from typing import Any

from pushsync_plugin.agents.base import DataSyncAgent
from pushsync_plugin.agents.registry import AddOns
from pushsync_plugin.host import Host
from pushsync_plugin.records import Failure, Record
from pushsync_plugin.storage.store import Store

Loaded = Iterable[tuple[str, Record | Failure | None]]


@cache
def _enrichers() -> list[Any]:
    add_ons = AddOns("pushsync.enrichers", "enricher")
    return [add_ons.find(name) for name in add_ons.names()]


def join_enrichers(
    host: Host, store: Store | None, agent_id: str, agent: DataSyncAgent
) -> Callable[[Loaded], Loaded]:
    steps = [enricher.join(host, store, agent_id, agent) for enricher in _enrichers()]
    return lambda loaded: reduce(lambda records, step: step(records), steps, loaded)


def leave_enrichers(host: Host, store: Store, agent_id: str) -> None:
    for enricher in _enrichers():
        enricher.leave(host, store, agent_id)
