"""An administrator's browser without scripts: it follows links and sends a page's own forms."""

import lxml.html
from flask import Flask

from pushsync_plugin.hosts.flask_routes import admin_routes, public_routes
from pushsync_plugin.settings import as_text

BASE = "/admin/pushsync"


class Admin:
    def __init__(self, host):
        app = Flask(__name__)
        app.secret_key = "for tests"
        app.register_blueprint(admin_routes(host, lambda: True, None, lambda: None))
        app.register_blueprint(public_routes(host, lambda: False))
        self.client = app.test_client()

    def get(self, path="", **query):
        return self.open(BASE + path, query_string=query)

    def open(self, url, **options):
        return Page(self, self.client.open(url, follow_redirects=True, **options))


class Page:
    def __init__(self, admin, response):
        self.admin, self.status, self.html = admin, response.status_code, response.text
        self.tree = lxml.html.fromstring(self.html)
        self.text = " ".join(self.tree.text_content().split())

    def follow(self, label):
        return self.admin.open(self._labelled("//a", label).get("href"))

    def press(self, label, fields=()):
        """Send the form of this button. `fields` are typed in; None unticks a box."""
        button = self._labelled("//button", label)
        form = next(button.iterancestors("form"))
        assert dict(fields).keys() <= set(form.inputs.keys())
        values = dict(form.form_values()) | dict(fields)
        if button.get("name"):
            values[button.get("name")] = button.get("value")
        values = {name: value for name, value in values.items() if value is not None}
        carrier = "data" if form.method == "POST" else "query_string"
        return self.admin.open(form.action, method=form.method, **{carrier: values})

    def accept(self, label):
        """Tick the box beneath a warning, and press the button again."""
        return self.press(label, {"accepted": self._field("accepted").get("value")})

    def value(self, name):
        return self._field(name).value

    def error(self, name):
        """The message that the field itself points at."""
        field = self._field(name)
        assert field.get("aria-invalid") == "true"
        assert not field.xpath("ancestor::details[not(@open)]")
        return self.tree.get_element_by_id(field.get("aria-describedby")).text_content()

    def _field(self, name):
        [field] = self.tree.xpath("//*[@name=$name]", name=name)
        return field

    def _labelled(self, path, label):
        found = self.tree.xpath(f"{path}[normalize-space()=$it or @aria-label=$it]", it=label)
        assert found, f'No "{label}" in: {self.text}'
        return found[0]


def add_through_the_form(host, agent_type, settings):
    """Type the settings, press Test and Add, and return the first run over one talk."""
    host.put("talk")
    typed = {f"setting-{name}": as_text(None, value) for name, value in settings.items()}
    page = Admin(host).get(f"/add/{agent_type}").press("Test connection", typed | {"name": "mine"})
    assert page.tree.xpath("//form//*[@role='status'][contains(@class, 'ps-good')]"), page.text
    assert "The agent was added" in page.press("Add agent").text
    run = host.manager.run("mine")
    assert not run.error
    return run
