"""The entry point of the admin pages: route, check the token, and turn errors into pages."""

import logging
import pkgutil
from collections.abc import Mapping
from functools import partial
from importlib import import_module
from typing import Any

from werkzeug.exceptions import Forbidden, HTTPException, NotFound
from werkzeug.wrappers import Response

from pushsync_plugin.admin import pages
from pushsync_plugin.admin.exchange import PRIVATE, AdminRequest, Fragment
from pushsync_plugin.admin.registry import registry
from pushsync_plugin.admin.repeats import answer_once
from pushsync_plugin.admin.visit import Answer, Visit
from pushsync_plugin.errors import (
    EditConflict,
    NotEnabled,
    PushSyncError,
    UsageError,
    describe,
    unknown,
)
from pushsync_plugin.host import Host

log = logging.getLogger("pushsync")

for _module in pkgutil.iter_modules(pages.__path__):
    import_module(f"{pages.__name__}.{_module.name}")


def respond(host: Host, request: AdminRequest) -> Answer:
    """A Fragment to frame, or a Response to pass on. Call it for administrators only."""
    answer = _answer(Visit(host, request))
    if isinstance(answer, Fragment) and "unframed" in request.args:  # The script asks for this.
        answer = Response(answer.html, answer.status, mimetype="text/html")
    if isinstance(answer, Response):
        for name, value in PRIVATE.items():
            answer.headers.setdefault(name, value)
    return answer


def _answer(visit: Visit) -> Answer:
    request = visit.request
    try:
        visit.endpoint, values = visit.urls.match("/" + request.path.strip("/"), request.method)
        if visit.posted and not request.csrf.accepts(request.form.get(request.csrf.name, "")):
            raise Forbidden("This form is out of date. Go back, reload it and send it again.")
        view = partial(_view, visit, values)
        return answer_once(visit, view) if visit.posted else view()
    except NotEnabled:
        return visit.page("disabled.html", "pushsync is off", status=409 if visit.posted else 200)
    except EditConflict as error:
        return _problem(visit, "Nothing was done", describe(error), 409)
    except HTTPException as error:
        return _problem(visit, error.name.capitalize(), error.description or "", error.code or 400)
    except PushSyncError as error:
        status = 400 if isinstance(error, UsageError) else 409
        return _problem(visit, "That did not work", describe(error), status)
    except Exception as error:
        log.exception("The admin page %r failed", request.path)
        cause = f"The site's log has the details of this {type(error).__name__}."
        return _problem(visit, "That did not work", cause, 500)


def _view(visit: Visit, values: Mapping[str, Any]) -> Answer:
    if "name" in values and values["name"] not in (names := visit.manager.agent_names()):
        raise NotFound(unknown("agent", values["name"], names))
    return registry.views[visit.endpoint](visit, **values)


def _problem(visit: Visit, title: str, message: str, status: int) -> Fragment:
    return visit.page("problem.html", title, status=status, message=message)
