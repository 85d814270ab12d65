"""Someone who is logged in to a running Indico, and uses its pages."""

from secrets import token_urlsafe

import lxml.html
import requests
from indico.modules.auth import Identity

from tests.hosts.indico import editing as make


def account(name, **values):
    """Make a user who can log in, and return the name and the password."""
    password = token_urlsafe()
    user = make.user(name, **values)
    make.add(Identity(user=user, provider="indico", identifier=name.lower(), password=password))
    return name.lower(), password


def log_in(page, name, password):
    """In a browser."""
    page.goto("/login/")
    page.fill("[name=identifier]", name)
    page.fill("[name=password]", password)
    with page.expect_navigation():
        page.keyboard.press("Enter")
    return page


class Visitor:
    def __init__(self, installation, name, password):
        self._root = installation.url
        self._session = requests.Session()
        self.send("POST", "/login/", _provider="indico", identifier=name, password=password)
        assert self.get("/user/dashboard/").url.endswith("/user/dashboard/")

    @property
    def cookies(self):
        """For a browser that is to be this visitor."""
        return [
            {"name": c.name, "value": c.value, "url": self._root} for c in self._session.cookies
        ]

    def get(self, path, **query):
        return self._session.get(self._root + path, params=query)

    def send(self, method, path, **form):
        page = lxml.html.fromstring(self.get("/login/").text)
        [token] = page.xpath("//meta[@id='csrf-token']/@content")
        reply = self._session.request(
            method,
            self._root + path,
            data=form | {"csrf_token": token},
            headers={"X-CSRF-Token": token},
        )
        assert reply.ok, reply.text[-3000:]
        return reply
