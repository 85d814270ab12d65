from itertools import count

import pytest
from indico.core.db import db

from pushsync_plugin.testing import HostConformance, Site
from tests.hosts.indico import editing as make
from tests.hosts.indico.editing import INHERITING, PROTECTED, PUBLIC, get, key_of


class IndicoSite(Site):
    def __init__(self, host, edit):
        self.host = host
        self._edit = edit
        self._names = (f"Name{number}" for number in count())

    def add_container(self, title, parent=None):
        with self._edit():
            return key_of(make.category(title, parent and get(parent)))

    def add_record(self, title, container):
        with self._edit():
            return key_of(make.event(title, get(container)))

    def retitle(self, key, title):
        with self._edit():
            get(key).title = title

    def retitle_and_abort(self, key, title):
        with self._edit():
            get(key).title = title
            db.session.flush()
            db.session.rollback()

    def move(self, key, container):
        with self._edit():
            get(key).move(get(container))

    def protect(self, key, reader):
        with self._edit():
            principal = get(reader)
            get(key).protection_mode = PROTECTED
            get(key).update_principal(getattr(principal, "proxy", principal), read_access=True)

    def publish(self, key):
        with self._edit():
            get(key).protection_mode = PUBLIC if key.startswith("event:") else INHERITING

    def delete(self, key):
        with self._edit():
            self._delete(get(key))

    def _delete(self, thing):
        # Indico deletes only a category that is empty.
        for child in (*getattr(thing, "children", ()), *getattr(thing, "events", ())):
            self._delete(child)
        thing.is_deleted = True

    def add_user(self):
        with self._edit():
            return key_of(make.user(next(self._names)))

    def add_group(self):
        with self._edit():
            return key_of(make.group(next(self._names)))

    def set_members(self, group, users):
        with self._edit():
            get(group).members = set(map(get, users))


class TestIndico(HostConformance):
    @pytest.fixture
    def site(self, host, edit):
        return IndicoSite(host, edit)

    def test_a_containers_edit_costs_no_hint_for_each_record(self, site, job, tree):
        # Without the suite's last step: Indico has the events of a category deleted one by one.
        job.new_hints()
        site.retitle(tree.inner, "Edited")
        site.move(tree.inner, tree.empty)
        site.protect(tree.inner, site.add_group())
        assert {hint.key for hint in job.new_hints()} == {tree.inner}
