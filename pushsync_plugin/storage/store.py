"""The root of all storage, with its format version."""

import secrets
from collections.abc import MutableMapping
from typing import Any

from BTrees.OOBTree import OOBTree
from persistent import Persistent

from pushsync_plugin.errors import NotEnabled, SettingError, UsageError, unknown
from pushsync_plugin.storage.agent import StoredAgent
from pushsync_plugin.storage.lanes import Lanes
from pushsync_plugin.storage.log import REQUEST, Log

FORMAT = 1
STORE_KEY = "pushsync"
MOST_AGENTS = 200


class Store(Persistent):
    closing = False
    """The plugin is disabled as soon as its last agent has retired."""

    def __init__(self, now: float) -> None:
        self.format = FORMAT
        self.id = secrets.token_hex(8)
        self.lanes = Lanes()
        self.log = Log(now)
        self.agents = OOBTree()
        self.annexes = OOBTree()
        """What the features beside the cycle keep, by name. "NAME:AGENT_ID" goes with the agent."""

    def agent(self, name: str) -> StoredAgent:
        if name not in self.agents:
            raise UsageError(unknown("agent", name, self.agents))
        return self.agents[name]

    def check_room_for(self, name: str) -> None:
        if self.closing:
            raise UsageError("pushsync is being disabled.")
        # Names become file names, and some file systems ignore case.
        if name.lower() in map(str.lower, self.agents):
            raise SettingError("name", f'There is already an agent "{name}".')
        if len(self.agents) >= MOST_AGENTS:
            raise UsageError(f"A site can have at most {MOST_AGENTS} agents.")

    def add(self, agent: StoredAgent) -> None:
        self.check_room_for(agent.name)
        self.agents[agent.name] = agent
        self._p_changed = True  # Conflicts with a disable that did not see this agent.

    def remove(self, agent: StoredAgent) -> None:
        agent.configuration.removed = True  # A job in mid-cycle conflicts with this, and stops.
        del self.agents[agent.name]
        from pushsync_plugin.processing.shelves import drop_shelf

        drop_shelf(self, agent.id)
        for name in [name for name in self.annexes if name.endswith(f":{agent.id}")]:
            del self.annexes[name]

    def request(self, agent: StoredAgent, now: float, verb: str, *arguments: Any) -> None:
        """Ask something of an agent's job. `cycle.requests` has the verbs."""
        self.lanes.requests.append(now, [(REQUEST, agent.id, verb, arguments)])


def find_store(container: MutableMapping[str, Any]) -> Store | None:
    store = container.get(STORE_KEY)
    if store is not None and (found := getattr(store, "format", "unknown")) != FORMAT:
        raise UsageError(
            f"The database has storage format {found}, and this release of pushsync reads "
            f"format {FORMAT}. Upgrade pushsync."
        )
    return store


def require_store(container: MutableMapping[str, Any]) -> Store:
    if (store := find_store(container)) is None:
        raise NotEnabled
    return store
