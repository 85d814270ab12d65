"""Users and groups from a real OpenLDAP, through pas.plugins.ldap."""

import logging

import pytest
from pas.plugins.ldap.properties import LDAPProps
from pas.plugins.ldap.setuphandlers import post_install

from pushsync_plugin.records import EVERYTHING, grants_match
from pushsync_plugin.testing.job import MirrorAgent
from tests.receivers.ldap import Directory

pytestmark = pytest.mark.outside

# A connection that was cut logs a traceback when it is collected, even in a later test. If Python
# before 3.11.8 is compiling a template just then, that fails (CPython issue 106905).
logging.getLogger("node.ext.ldap").setLevel(logging.CRITICAL)


@pytest.fixture
def directory(editor, monkeypatch):
    monkeypatch.setattr(LDAPProps, "retry_delay", 0)
    with Directory() as directory:
        directory.add_user("ada")
        directory.set_members("physics", ["ada"])
        with editor.editing() as site:
            post_install(None)
            site.acl_users.pasldap.settings.update(
                {
                    "server.uri": directory.url,
                    "server.user": directory.admin,
                    "server.password": directory.password,
                    "users.baseDN": directory.users,
                    "groups.baseDN": directory.groups,
                }
            )
        yield directory
        with editor.editing() as site:
            site.acl_users.manage_delObjects(["pasldap"])


@pytest.fixture
def minutes(editor, directory):
    key = editor.add("minutes", state="private")
    editor.share(key, "physics", "Reader")
    return key


def test_leaving_a_group_withdraws(job, directory, minutes):
    held, record = job.add_agent("user:ada"), job.add_agent(EVERYTHING)()[minutes]
    assert "group:physics" in record.readers
    for members in (["ada"], [], ["ada"]):
        directory.set_members("physics", members)
        granted = grants_match(job.ask("grants", "user:ada"), record)
        assert (minutes in held()) == granted == bool(members)


@pytest.mark.parametrize("principal", ["user:ada", "group:physics", EVERYTHING])
def test_a_directory_that_is_down_withdraws_nothing(editor, job, directory, minutes, principal):
    before = job.add_agent(principal)()[minutes]
    [name] = job.manager.agent_names()
    editor.edit(minutes, title="Edited")
    directory.stop()
    assert "Cannot look up users and groups" in job.call(job.manager.run, name).error
    assert MirrorAgent.mirrors[name] == {minutes: before}
    directory.start()
    assert job.ask("load", [minutes], principal)[minutes].readers == before.readers
