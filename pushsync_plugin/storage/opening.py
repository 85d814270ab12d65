"""The way into a host's storage for jobs, commands and pages."""

from collections.abc import Iterator
from contextlib import contextmanager

from pushsync_plugin.errors import NotEnabled
from pushsync_plugin.host import Host
from pushsync_plugin.storage.session import Session
from pushsync_plugin.storage.store import Store, require_store


@contextmanager
def open_store(host: Host) -> Iterator[tuple[Session, Store]]:
    """The storage, in a connection of the plugin's own."""
    if not host.provisioned():
        raise NotEnabled
    with Session(host.db) as session:
        yield session, require_store(host.container(session.connection))
