from contextlib import suppress
from itertools import count

import pytest

from pushsync_plugin.testing.hosts import HostConformance
from pushsync_plugin.testing.site import Site


class SampleSite(Site):
    def __init__(self, host):
        self.host = host
        self._names = (f"n{number}" for number in count())

    def add_container(self, title, parent=None):
        return self._add("category", title, parent)

    def add_record(self, title, container):
        return self._add("contribution", title, container)

    def retitle(self, key, title):
        self._update(key, title=title)

    def retitle_and_abort(self, key, title):
        with suppress(InterruptedError), self.host.editor() as editor:
            editor.update(key, title=title)
            raise InterruptedError

    def move(self, key, container):
        self._update(key, parent=container)

    def protect(self, key, reader):
        self._update(key, read=[reader])

    def publish(self, key):
        self._update(key, read=["anonymous"])

    def expire(self, key, at):
        self._update(key, expires=at)

    def delete(self, key):
        self.host.edit(lambda editor: editor.delete(key))

    def add_user(self):
        user, group = f"user:{next(self._names)}", self.add_group()
        self.set_members(group, [user])
        self.set_members(group, [])
        return user

    def add_group(self):
        group = f"group:{next(self._names)}"
        self.set_members(group, [])
        return group

    def set_members(self, group, users):
        ids = [user.removeprefix("user:") for user in users]
        self.host.edit(lambda editor: editor.set_members(group.removeprefix("group:"), ids))

    def _add(self, kind, title, parent):
        key = next(self._names)
        entry = {"type": kind, "title": title, "parent": parent}
        self.host.edit(lambda editor: editor.put(key, entry))
        return key

    def _update(self, key, **fields):
        self.host.edit(lambda editor: editor.update(key, **fields))


class TestSampleSite(HostConformance):
    can_expire = True

    @pytest.fixture
    def site(self, host):
        return SampleSite(host)
