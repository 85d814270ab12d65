"""The installed processors, and the chains that run them."""

from itertools import count

from pushsync_plugin.admin.registry import outcomes, route
from pushsync_plugin.admin.visit import Answer, Visit
from pushsync_plugin.control.origin import WEB
from pushsync_plugin.processing.registry import describe_processors
from pushsync_plugin.records import EVERYTHING
from pushsync_plugin.storage.store import Store

_TYPE = "processors"

outcomes(chain_added="The chain is added. A worker takes it through the existing content first.")


def _has_chain(store: Store) -> bool:
    return any(agent.configuration.type == _TYPE for agent in store.agents.values())


@route("/processors", navigation="Processors", used=_has_chain)
def processors(visit: Visit) -> Answer:
    manager, chains = visit.manager, []
    for status in manager.status():
        if status.type == _TYPE:
            described = manager.describe(status.name)
            chains.append((status, described.defaults | described.settings))
    return visit.page(
        "processors.html", "Processors", chains=chains, installed=describe_processors()
    )


@route("/processors/start", "POST")
def start_processors(visit: Visit) -> Answer:
    manager = visit.manager
    if all(status.type != _TYPE for status in manager.status()):  # A second click adds none.
        taken = {name.lower() for name in manager.agent_names()}
        names = (f"extract-{number}" if number > 1 else "extract" for number in count(1))
        name = next(name for name in names if name not in taken)
        manager.add_agent(name, _TYPE, principal=EVERYTHING, settings={"every": 0.25}, origin=WEB)
    return visit.redirect("processors", done="chain_added")
