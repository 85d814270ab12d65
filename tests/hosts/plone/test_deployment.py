from types import SimpleNamespace

import pytest
from App.config import getConfiguration
from Zope2.Startup.options import ZopeWSGIOptions

from pushsync_plugin.hosts.plone.deployment import deployment_of

ZEO = "<zeoclient>\nserver {}:8100\nname zeostorage\ncache-size {}MB\n</zeoclient>"
POSTGRES = "<relstorage>\n<postgresql>\ndsn host={} password='a b{}'\n</postgresql>\n</relstorage>"
URI = "<relstorage>\n<postgresql>\ndsn postgres://me:a{1}@{0}/plone\n</postgresql>\n</relstorage>"


@pytest.mark.parametrize("storage", [ZEO, POSTGRES, URI], ids=["zeo", "postgresql", "uri"])
def test_only_another_database_is_another_deployment(instance, monkeypatch, storage):
    def deployment(server, incidental):
        instance.store_in(storage.format(server, incidental), imports="%import relstorage")
        configured = ZopeWSGIOptions(configfile=str(instance.conf))().configroot
        monkeypatch.setattr(getConfiguration(), "dbtab", configured.dbtab)
        return deployment_of(SimpleNamespace(database_name="main"))

    assert deployment("live", 731) == deployment("live", 732) != deployment("staging", 731)
    assert "731" not in deployment("live", 731)
