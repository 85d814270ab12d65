"""Enable and disable: create all storage, or remove it."""

import time
from collections.abc import MutableMapping
from typing import Any

from pushsync_plugin.cycle.receiver.version_note import forget_versions
from pushsync_plugin.host import Host
from pushsync_plugin.storage.session import Session
from pushsync_plugin.storage.store import STORE_KEY, Store, find_store


def is_installed(container: MutableMapping[str, Any]) -> bool:
    return STORE_KEY in container


def install(container: MutableMapping[str, Any]) -> bool:
    """Create the storage in the caller's transaction. False if it was there."""
    if find_store(container) is not None:
        return False
    container[STORE_KEY] = Store(time.time())
    return True


def uninstall(container: MutableMapping[str, Any]) -> bool:
    """Remove the storage in the caller's transaction. False if there was none."""
    if (store := find_store(container)) is None:
        return False
    for agent in list(store.agents.values()):
        store.remove(agent)
    store.closing = True
    del container[STORE_KEY]
    return True


def enable(host: Host) -> bool:
    host.provision()
    with Session(host.db) as session:
        return session.transact(lambda: install(host.container(session.connection)))


def disable(host: Host, *, only: str | None = None) -> None:
    """With `only`, the id of a store, a store that has replaced that one is left alone."""
    if not host.provisioned():
        return

    def remove() -> bool:
        container = host.container(session.connection)
        if only and getattr(find_store(container), "id", None) != only:
            return False
        uninstall(container)
        return True

    with Session(host.db) as session:
        removed = session.transact(remove)
    if removed:
        forget_versions(host)
        host.dismantle()
