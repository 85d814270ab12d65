"""What a view is given: the request, the manager, and ways to answer."""

from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from werkzeug.utils import redirect
from werkzeug.wrappers import Response

from pushsync_plugin.admin import assets, wording
from pushsync_plugin.admin.chart import throughput
from pushsync_plugin.admin.exchange import AdminRequest, Fragment
from pushsync_plugin.admin.registry import registry
from pushsync_plugin.control.manager import DataSyncAgentManager
from pushsync_plugin.host import Host

Answer = Fragment | Response


@cache
def templates() -> Environment:
    environment = Environment(
        loader=PackageLoader("pushsync_plugin", "templates"),
        autoescape=True,
        auto_reload=False,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(wording.FILTERS)
    environment.globals.update(registry=registry, throughput=throughput)
    return environment


class Visit:
    def __init__(self, host: Host, request: AdminRequest) -> None:
        self.host = host
        self.request = request
        self.manager = DataSyncAgentManager(host)
        self.now = host.now()
        self.endpoint = ""
        self.urls = registry.urls.bind("")

    @property
    def posted(self) -> bool:
        return self.request.method == "POST"

    @property
    def outcome(self) -> str | None:
        return None if self.posted else registry.outcomes.get(self.request.args.get("done", ""))

    @property
    def csrf_field(self) -> Markup:
        csrf = self.request.csrf
        return Markup('<input type="hidden" name="{}" value="{}">').format(csrf.name, csrf.value)

    def url(self, endpoint: str, **values: Any) -> str:
        path = self.urls.build(endpoint, values)
        base = self.request.base_url.rstrip("/")
        return base + (path[1:] if endpoint == "overview" and base else path)

    def asset(self, file: str) -> str:
        return self.url("asset", file=file, v=assets.read(file).digest)

    def render(self, template: str, /, **values: Any) -> Markup:
        return Markup(templates().get_template(template).render(visit=self, **values))

    def page(self, template: str, title: str, /, *, status: int = 200, **values: Any) -> Fragment:
        return Fragment(title, self.render(template, title=title, **values), status)

    def redirect(self, endpoint: str, **values: Any) -> Response:
        return redirect(self.url(endpoint, **values), 303)
