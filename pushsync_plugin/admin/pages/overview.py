"""All agents at a glance."""

from pushsync_plugin.admin.chart import BARS
from pushsync_plugin.admin.registry import route
from pushsync_plugin.admin.visit import Answer, Visit


@route("/", navigation="Overview", order=10)
def overview(visit: Visit) -> Answer:
    agents = sorted(visit.manager.status(), key=lambda agent: agent.healthy)
    runs = {agent.name: visit.manager.runs(agent.name, BARS) for agent in agents}
    return visit.page("overview.html", "Overview", agents=agents, runs=runs)
