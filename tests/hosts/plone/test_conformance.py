from itertools import count

import pytest
import transaction
from DateTime import DateTime
from zope.lifecycleevent import modified

from pushsync_plugin.testing.hosts import HostConformance
from pushsync_plugin.testing.site import Site
from tests.hosts.plone.editor import find


class PloneSite(Site):
    """The suite wants rights to be inherited, which in Plone means types with no workflow."""

    def __init__(self, editor):
        self.host = editor.host
        self._editor = editor
        self._names = map("name-{}".format, count())
        editor.define_type("Shelf", container=True)
        editor.define_type("Leaflet")

    def add_container(self, title, parent=None):
        return self._editor.add(next(self._names), parent, type="Shelf", title=title)

    def add_record(self, title, container):
        return self._editor.add(next(self._names), container, type="Leaflet", title=title)

    def retitle(self, key, title):
        self._editor.edit(key, title=title)

    def retitle_and_abort(self, key, title):
        with self._editor.editing() as site:
            obj = find(site, key)
            obj.title = title
            modified(obj)
            transaction.abort()

    def move(self, key, container):
        self._editor.move(key, container)

    def protect(self, key, reader):
        self._permit(key, ["Manager", "Reader"], acquire=False)
        self._editor.share(key, reader.partition(":")[2], "Reader")

    def publish(self, key):
        self._permit(key, ["Anonymous"], acquire=True)

    def delete(self, key):
        self._editor.delete(key)

    def add_user(self):
        self._editor.add_user(name := next(self._names))
        return f"user:{name}"

    def add_group(self):
        self._editor.set_members(name := next(self._names))
        return f"group:{name}"

    def set_members(self, group, users):
        self._editor.set_members(*(each.partition(":")[2] for each in (group, *users)))

    def expire(self, key, at):
        self._editor.edit(key, expiration_date=DateTime(at))

    def _permit(self, key, roles, acquire):
        with self._editor.editing() as site:
            obj = find(site, key)
            obj.manage_permission("View", roles, acquire)
            obj.reindexObjectSecurity()


class TestPlone(HostConformance):
    can_expire = True

    @pytest.fixture
    def site(self, editor):
        return PloneSite(editor)
