"""Rights that Indico's tables alone do not tell: other plugins and requests."""

import flask
import pytest
from indico.core import signals

from pushsync_plugin.records import ANONYMOUS, EVERYTHING, Failure
from tests.hosts.indico import editing as make
from tests.hosts.indico.editing import PROTECTED, get, key_of
from tests.hosts.indico.oracle import shown_to
from tests.hosts.indico.random_site import RandomSite


def inspect(host, key, principal):
    with host.snapshot() as snapshot:
        return snapshot.inspect([key], principal)[key]


@pytest.fixture
def event(edit):
    with edit():
        return key_of(make.event("Workshop", make.category("Physics"), protection_mode=PROTECTED))


def test_a_plugin_that_overrides_access_is_obeyed(host, edit):
    def override(sender, obj, user, **_):
        if isinstance(obj, make.Contribution) and obj.id % 2:
            return bool(user and user.first_name == "Ada")
        return True if isinstance(obj, make.Session) else None

    site = RandomSite(edit, 3)
    for name in ("grant", "grant", "protection") * 8:
        site.make_edit(name)
    before = shown_to(edit, site.principals)
    with signals.acl.can_access.connected_to(override), host.snapshot() as snapshot:
        assert shown_to(edit, site.principals) != before
        keys = snapshot.walk(None, None, 1000).keys
        readers = {key: each.readers for key, each in snapshot.inspect(keys, EVERYTHING).items()}
        for principal, shown in shown_to(edit, site.principals).items():
            facts = snapshot.inspect(keys, principal)
            readable = {key for key in keys if facts[key].type and facts[key].readable}
            assert readable <= shown if principal.startswith("group:") else readable == shown
            assert {k for k in keys if facts[k].type and {principal} & set(readers[k])} <= shown


def test_a_plugin_that_fails_on_an_object_leaves_it_undecided(host, event):
    with signals.acl.can_access.connected_to(lambda *_, **__: 1 / 0, make.Event):
        assert isinstance(inspect(host, event, ANONYMOUS), Failure)


def test_the_access_key_of_whoever_asks_grants_an_agent_nothing(host, edit, event):
    with edit(), signals.acl.can_access.connected_to(lambda *_, **__: None):
        thing = get(event)
        thing.access_key = "key"
        make.db.session.commit()
        thing.set_session_access_key("key")
        assert thing.can_access(flask.session.user)
        assert not inspect(host, event, ANONYMOUS).readable
        assert thing in make.db.session


def test_a_blocked_user_reads_only_what_is_public(host, edit, event):
    with edit():
        ada = make.user("Ada")
        get(event).update_principal(ada, read_access=True)
        ada = key_of(ada)
    assert inspect(host, event, ada).readable
    with edit():
        get(ada).is_blocked = True
    assert not inspect(host, event, ada).readable
