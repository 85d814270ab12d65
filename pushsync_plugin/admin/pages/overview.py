"""All agents at a glance."""

from pushsync_plugin.admin.chart import BARS
from pushsync_plugin.admin.registry import route
from pushsync_plugin.admin.visit import Answer, Visit
from pushsync_plugin.storage.opening import open_store


@route("/", navigation="Overview", order=10)
def overview(visit: Visit) -> Answer:
    agents = sorted(visit.manager.status(), key=lambda agent: agent.healthy)
    with open_store(visit.host) as (_, store):
        runs = {name: agent.state.runs.latest(BARS) for name, agent in store.agents.items()}
    return visit.page("overview.html", "Overview", agents=agents, runs=runs)
