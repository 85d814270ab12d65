import sqlite3
from contextlib import closing

import pytest


def indexed(terminal):
    with closing(sqlite3.connect(terminal.folder / "search.sqlite")) as db:
        return db.execute("SELECT key, title, url FROM records").fetchall()


@pytest.mark.outside
def test_the_wiki_keeps_an_index_in_step_as_its_page_says(terminal):
    terminal.follow("writing-a-host.md")
    assert indexed(terminal) == [("home", "Welcome", "http://127.0.0.1:5000/home")]
    terminal.run(
        """export PUSHSYNC_HOST=flask:wiki:app FLASK_APP=wiki
        flask write plans "Our plans"
        flask write home Welcome --draft
        flask write old Old
        pushsync run
        flask delete old
        pushsync run
        pushsync audit search"""
    )
    assert indexed(terminal) == [("plans", "Our plans", "http://127.0.0.1:5000/plans")]
    visit = "from wiki import *; get = app.test_client().get"
    pages = terminal.run(f"python -c \"{visit}; print(get('/plans').text, get('/home').status)\"")
    assert pages == "<h1>Our plans</h1> 404 NOT FOUND\n"
