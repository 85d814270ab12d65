"""The sample conference site: a small Flask and ZODB application that uses `hosts.flask`."""
