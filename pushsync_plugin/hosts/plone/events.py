"""Hears Zope's events and the catalog's queue. `configure.zcml` connects these."""

from collections.abc import Collection
from typing import Any

from Acquisition import aq_base
from plone.dexterity.content import DexterityContent
from Products.CMFCore.interfaces import IIndexQueueProcessor
from zope.component.hooks import getSite
from zope.interface import implementer

from pushsync_plugin import signals
from pushsync_plugin.hosts.plone.edits import SENDER, Edits
from pushsync_plugin.hosts.plone.sites import PUBLIC_URL, Annotations, site_of
from pushsync_plugin.storage.capture import gather

_RIGHTS_INDEX = "allowedRolesAndUsers"
_SETTINGS_IN_RECORDS = (PUBLIC_URL, "plone.types_use_view_action_in_listings")


def _gather(hint: signals.Hint) -> None:
    site = site_of(getSite())
    if site is not None and site._p_oid is not None:
        gather(site._p_jar, Annotations(site._p_oid), hint)


# It stays connected, as other sites may have the add-on. Where it is not installed, nothing
# is written.
_listener = signals.Listener(SENDER, _gather)
_listener.connect()


def content_moved(event: Any) -> None:
    """Added, moved, renamed or removed. Subscribed to the event alone, it hears the top only."""
    obj, old, new = aq_base(event.object), event.oldParent, event.newParent
    if not isinstance(obj, DexterityContent):
        return
    old_site, new_site = aq_base(site_of(old)), aq_base(site_of(new))
    edits, same_site = Edits.current(), old_site is new_site
    if old_site is not None:
        path = (*old.getPhysicalPath(), event.oldName)
        signal = signals.moved if same_site else signals.deleted
        edits.subtree(signal, obj.__of__(old), path)
    if new_site is not None:
        path = (*new.getPhysicalPath(), event.newName)
        signal = signals.moved if same_site else signals.created
        edits.subtree(signal, obj.__of__(new), path)


def content_modified(obj: Any, event: Any) -> None:
    Edits.current().touched(obj)


def rights_changed(obj: Any, event: Any) -> None:
    Edits.current().touched(obj, rights=True)


def request_done(event: Any) -> None:
    """Zope's own Security and Local Roles pages send no event and reindex nothing."""
    site = site_of(getSite())
    if site is None or site._p_jar is None:
        return
    written = site._p_jar._registered_objects
    if content := [obj for obj in written if isinstance(obj, DexterityContent)]:
        Edits.current().written(site, content)


def type_changed(event: Any) -> None:
    """A type's fields changed, and with them perhaps their read permissions."""
    signals.protection_changed.send(SENDER, key=None)


def membership_changed(event: Any) -> None:
    signals.membership_changed.send(SENDER, key=f"group:{event.group_id}")


def user_deleted(event: Any) -> None:
    signals.membership_changed.send(SENDER, key=f"user:{event.principal}")


def group_added_or_deleted(event: Any) -> None:
    name = event.principal
    signals.membership_changed.send(SENDER, key=f"group:{name}")
    # Its local roles stay, and `readers` names their holder as a group only while it is one.
    site = site_of(getSite())
    if site is not None and f"user:{name}" in _names_with_rights(site):
        signals.protection_changed.send(SENDER, key=None)


def _names_with_rights(site: Any) -> Any:
    catalog = site.get("portal_catalog")
    index = None if catalog is None else catalog._catalog.indexes.get(_RIGHTS_INDEX)
    return () if index is None else index._index


def setting_changed(event: Any) -> None:
    if event.record.__name__ in _SETTINGS_IN_RECORDS and event.oldValue != event.newValue:
        signals.modified.send(SENDER, key=None)


@implementer(IIndexQueueProcessor)
class QueueListener:
    """Code that changes content or local roles often just reindexes, with no event."""

    def index(self, obj: Any, attributes: Collection[str] | None = None) -> None:
        Edits.current().touched(obj, rights=True)

    def reindex(
        self, obj: Any, attributes: Collection[str] | None = None, update_metadata: int = 1
    ) -> None:
        Edits.current().touched(obj, rights=_RIGHTS_INDEX in (attributes or ()))

    def unindex(self, obj: Any) -> None:
        Edits.current().touched(obj, rights=True)

    def begin(self) -> None:
        return None

    commit = abort = begin
