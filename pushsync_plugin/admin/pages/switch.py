"""Enable and disable the plugin."""

from pushsync_plugin.admin.registry import outcomes, route
from pushsync_plugin.admin.visit import Answer, Visit

outcomes(
    enabled="pushsync is enabled, and notes every change from now on.",
    disabled="pushsync is disabled. A database with history drops the last of it at its next pack.",
    disabling="The receivers are being emptied. After that pushsync disables itself.",
)


@route("/plugins")
def plugins(visit: Visit) -> Answer:
    """For a host that has no page of plugins."""
    agents = visit.manager.status() if visit.manager.enabled else None
    return visit.page("plugins.html", "Plugins", agents=agents)


@route("/enable", "POST")
def enable(visit: Visit) -> Answer:
    visit.manager.enable()
    return visit.redirect("overview", done="enabled")


@route("/disable", "GET", "POST")
def disable(visit: Visit) -> Answer:
    manager = visit.manager
    if visit.posted and not manager.enabled:  # A repeat, of which no storage is left to know.
        return visit.redirect("overview", done="disabled")
    if not visit.posted:
        return visit.page("disable.html", "Disable pushsync", agents=manager.status())
    visit.check_seen(manager.agent_names())
    manager.disable(withdraw=visit.request.form.get("receivers") == "empty", wait=False)
    return visit.redirect("overview", done="disabling" if manager.enabled else "disabled")
