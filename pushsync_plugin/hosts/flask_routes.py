"""The blueprints with which a FlaskHost mounts the admin pages and the public routes."""

import secrets
from collections.abc import Callable

from flask import Blueprint, abort, make_response, redirect, request, session, url_for
from werkzeug.wrappers import Response
from werkzeug.wsgi import get_input_stream

from pushsync_plugin.admin import AdminRequest, Csrf, Fragment, respond, respond_publicly
from pushsync_plugin.admin.visit import templates
from pushsync_plugin.host import Host

_CSRF = "pushsync_csrf"
# It must not break a site's own frame, so it leaves the sources of scripts and styles open.
_POLICY = "frame-ancestors 'self'; base-uri 'self'; object-src 'none'"
_POLICY_OF_OWN_FRAME = f"default-src 'self'; img-src 'self' data:; form-action 'self'; {_POLICY}"


def admin_routes(
    host: Host,
    is_admin: Callable[[], bool],
    frame: Callable[[Fragment], str] | None,
    login_url: Callable[[], str | None],
) -> Blueprint:
    routes = Blueprint("pushsync", __name__, url_prefix="/admin")

    @routes.before_request
    def guard() -> Response | None:
        if is_admin():
            return None
        if request.method == "GET" and (login := login_url()):
            return redirect(login)
        abort(403, "Only an administrator may see this page.")

    @routes.route("/pushsync", methods=["GET", "POST"], strict_slashes=False)
    @routes.route("/pushsync/<path:path>", methods=["GET", "POST"])
    def pages(path: str = "") -> Response:
        csrf = Csrf(_CSRF, session.setdefault(_CSRF, secrets.token_urlsafe(32)))
        answer = respond(
            host, AdminRequest.of(request, path=path, base_url=url_for(".pages"), csrf=csrf)
        )
        if isinstance(answer, Fragment):
            answer = make_response((frame or _own_frame)(answer), answer.status, answer.headers)
        policy = _POLICY if frame else _POLICY_OF_OWN_FRAME
        answer.headers.setdefault("Content-Security-Policy", policy)
        answer.headers.setdefault("X-Frame-Options", "SAMEORIGIN")
        answer.headers.setdefault("Referrer-Policy", "same-origin")
        return answer

    @routes.get("/plugins")
    def plugins() -> Response:
        return pages("plugins")

    return routes


def public_routes(host: Host, is_admin: Callable[[], bool]) -> Blueprint:
    routes = Blueprint("pushsync_public", __name__, url_prefix="/pushsync")

    @routes.get("/<any(metrics, health):path>")
    def monitor(path: str) -> Response:
        authorization = request.headers.get("Authorization", "")
        return respond_publicly(
            host, "GET", path, body=request.stream, authorization=authorization, is_admin=is_admin()
        )

    @routes.post("/callback/<token>")
    def callback(token: str) -> Response:
        body = get_input_stream(request.environ)  # It has a limit of its own, not the site's.
        return respond_publicly(host, "POST", f"callback/{token}", body=body)

    return routes


def _own_frame(fragment: Fragment) -> str:
    return templates().get_template("document.html").render(fragment=fragment)
