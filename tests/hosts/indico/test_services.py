"""The real directory and mail server that an Indico works with."""

import pytest
from flask_multipass.providers.ldap import LDAPIdentityProvider
from indico.core.auth import multipass
from indico.modules.auth import Identity
from indico.modules.groups import GroupProxy

from pushsync_plugin.search import switch_on
from tests.hosts.indico import editing as make
from tests.hosts.indico.editing import PROTECTED, key_of
from tests.receivers.ldap import Directory
from tests.receivers.smtp import mail_server


@pytest.fixture
def directory(app, monkeypatch):
    with Directory() as directory:
        ldap = {
            "uri": directory.url,
            "bind_dn": directory.admin,
            "bind_password": directory.password,
            "user_base": directory.users,
            "group_base": directory.groups,
            "group_filter": "(objectClass=groupOfNames)",
        }
        settings = {"ldap": ldap, "group_cache_ttl": 0, "mapping": {"email": "mail"}}
        with app.app_context():
            provider = LDAPIdentityProvider(multipass, "ldap", settings)
            providers = {**multipass.identity_providers, "ldap": provider}
        monkeypatch.setattr(app.extensions["multipass"], "identity_providers", providers)
        directory.add_user("ada")
        directory.set_members("physics", ["ada"])
        yield directory


def test_leaving_a_directorys_group_withdraws_and_its_outage_does_not(job, page, edit, directory):
    with edit():
        ada, category = make.user("Ada"), make.category("Physics")
        make.add(Identity(user=ada, provider="ldap", identifier="ada"))
        closed = make.event("Closed beam", category, protection_mode=PROTECTED)
        closed.update_principal(GroupProxy("physics", "ldap"), read_access=True)
        ada, closed, public = map(key_of, (ada, closed, make.event("Open beam", category)))
    held = job.add_agent(ada)
    [name] = job.manager.agent_names()
    switch_on(job.host)
    page.catch_up()

    def found():
        return sorted(page.titles("beam", ["event"], {"user": ada}))

    assert (held().keys(), found()) == ({closed, public}, ["Closed beam", "Open beam"])

    directory.stop()
    assert "LDAP server is unreachable" in job.call(job.manager.run, name).error
    assert [each.records for each in job.manager.status() if each.name == name] == [2]
    assert found() == ["Open beam"]

    directory.start()
    assert held().keys() == {closed, public}
    directory.set_members("physics", [])
    assert (held().keys(), found()) == ({public}, ["Open beam"])


def test_a_notice_is_mailed_to_the_support_address(app, host, monkeypatch):
    with mail_server() as inbox:
        mail = {
            "EMAIL_BACKEND": "indico.vendor.django_mail.backends.smtp.EmailBackend",
            "EMAIL_HOST": "127.0.0.1",
            "EMAIL_PORT": inbox.port,
            "INDICO": {**app.config["INDICO"], "SMTP_USE_CELERY": False},
        }
        for name, value in mail.items():
            monkeypatch.setitem(app.config, name, value)
        host.notify("An agent needs attention", "Its receiver is away.")
    [message] = inbox
    assert message["Subject"].endswith("An agent needs attention")
    assert message.recipients == ["support@example.com"]
