import time
from typing import Any

from pushsync_plugin.cycle.intake.requests import Recheck


def drop_shelf(store: Any, agent_id: str) -> None:
    if f"results:{agent_id}" in store.annexes:
        for agent in store.agents.values():
            Recheck().post(store, agent, time.time())
