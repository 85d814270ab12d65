"""Who is searching: the user, and what the request adds to the user's rights."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from flask_multipass import MultipassException
from indico.core.db import db

from pushsync_plugin.hosts.indico import models, principals, private
from pushsync_plugin.hosts.indico.host import IndicoHost
from pushsync_plugin.hosts.indico.rights import ADMINISTRATOR, ALL_ATTACHMENTS, EVERYBODY
from pushsync_plugin.records import EVERYTHING
from pushsync_plugin.search import Visitor


class RequestVisitor:
    def __init__(self, host: IndicoHost, user: Any, override: bool, within: str | None) -> None:
        self._host = host
        # As in Indico's own search, an administrator is an ordinary user until they tick the box.
        self._viewer = models.Viewer(user, as_admin=override, override=override, inside=within)
        self._held: list[Any] = []
        """The hits' events are needed again, and the session forgets what nothing refers to."""

    def for_search(self) -> Visitor:
        return Visitor(EVERYBODY.union(self._grants()), self._may_read, sees_all_ancestors=True)

    def _grants(self) -> Iterator[str]:
        user, inside = self._viewer.user, self._viewer.inside
        if self._viewer.override:
            yield EVERYTHING
            return
        if user:
            with self._host.transaction() as database:
                yield from principals.grants_of_visitor(database, user.id) - {ADMINISTRATOR}
        for network in db.m.IPNetworkGroup.query:
            if user in network:  # This looks at the request's address.
                yield f"network:{network.id}"
                yield from [ALL_ATTACHMENTS] if network.attachment_access_override else []
        for key, event in models.objects(private.events_with_a_key_in_the_session()):
            if event.check_access_key():
                yield f"access_key:{key}"
        if inside:
            yield f"inside:{inside}"

    def _may_read(self, keys: Sequence[str]) -> list[str]:
        readable = []
        for key, thing in models.objects(keys):
            self._held.append(thing)
            with suppress(MultipassException):  # A directory that is down lets nobody in.
                if self._viewer.is_shown(thing):
                    readable.append(key)
        return readable
