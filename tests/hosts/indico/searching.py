"""Asks Indico's search API in this process, as any kind of visitor."""

from contextlib import contextmanager

import flask

from pushsync_plugin.search.serving import service_for
from tests.hosts.indico import editing as make
from tests.hosts.indico.editing import get

TALKS = ["contribution", "subcontribution"]
TABS = (["event"], TALKS, ["attachment"], ["event_note"])


class SearchPage:
    def __init__(self, app, job):
        self._app, self._job = app, job

    def catch_up(self):
        for name in reversed(self._job.manager.agent_names() * 2):
            assert not self._job.call(self._job.manager.run, name).error
        service_for(self._job.host).forget()

    @contextmanager
    def request(self, path="/", query=None, *, user=None, address="192.0.2.1", key=None):
        base_url = self._app.config["INDICO"]["BASE_URL"]
        environ = {"REMOTE_ADDR": address}
        with self._app.test_request_context(
            path, base_url, query_string=query, environ_base=environ
        ):
            make.log_in(user and get(user))
            for event in make.Event.query if key else ():
                event.set_session_access_key(key)
            yield

    def ask(self, q, types=TALKS, visitor=(), **more):
        with self.request("/search/api/search", {"q": q, "type": types, **more}, **dict(visitor)):
            reply = flask.make_response(self._app.dispatch_request())
        assert reply.status_code == 200
        return reply.json

    def titles(self, *arguments, **more):
        return [hit["title"] for hit in self.ask(*arguments, **more)["results"]]
