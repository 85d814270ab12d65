"""pushsync as a Plone add-on. Plone loads `configure.zcml` through an entry point."""
