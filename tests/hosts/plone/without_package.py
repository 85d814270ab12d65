"""Run where pushsync is not installed: pack a site, read all of it, and open its pages."""

import sys
from importlib.util import find_spec

import Zope2
from webtest import TestApp as Client
from ZODB.serialize import ObjectReader
from Zope2.Startup.run import make_wsgi_app

assert find_spec("pushsync_plugin") is None
client = Client(make_wsgi_app({}, sys.argv[1]))
Zope2.DB.pack()

modules = set()


def note_class(connection, module, name):
    modules.add(module)
    return Zope2.DB.classFactory(connection, module, name)


connection = Zope2.DB.open()
reader = ObjectReader(connection, connection._cache, note_class)
for transaction in Zope2.DB.storage.iterator():
    for record in transaction:
        reader.getState(record.data)
assert "plone.app.contenttypes.content" in modules
assert not [module for module in modules if "pushsync" in module], modules

client.authorization = ("Basic", ("admin", "admin-secret"))
for page in ("", "afterwards", "prefs_install_products_form", "@@overview-controlpanel"):
    assert "pushsync" not in client.get(f"/Plone/{page}", status=200)
