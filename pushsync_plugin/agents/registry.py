"""Agent types, found through the entry point group `pushsync.agents`."""

from functools import cache
from importlib.metadata import EntryPoint, entry_points

from pushsync_plugin.agents.base import DataSyncAgent
from pushsync_plugin.errors import AgentUnavailable, describe
from pushsync_plugin.settings import IAgentSettings

_registered: dict[str, type[DataSyncAgent]] = {}


def register_agent_type(name: str, agent_type: type[DataSyncAgent]) -> None:
    """Offer a class in this process without packaging it."""
    _registered[name] = agent_type


def agent_type_names() -> list[str]:
    return sorted({*_installed(), *_registered})


def load_agent_type(name: str) -> type[DataSyncAgent]:
    if name in _registered:
        return _registered[name]
    entry = _installed().get(name)
    if entry is None:
        raise AgentUnavailable(f'The agent type "{name}" is not installed.')
    try:
        found = entry.load()
    except (Exception, SystemExit) as error:
        cause = describe(error)
        if isinstance(error, ModuleNotFoundError) and entry.extras and entry.dist:
            cause = f'install the extra "{entry.extras[0]}" of {entry.dist.name}.'
        raise AgentUnavailable(f'The agent type "{name}" cannot be loaded: {cause}') from error
    if not (isinstance(found, type) and issubclass(found, DataSyncAgent)):
        raise AgentUnavailable(f'The agent type "{name}" is not a subclass of DataSyncAgent.')
    if not found.schema.isOrExtends(IAgentSettings):
        raise AgentUnavailable(f'The schema of "{name}" does not extend IAgentSettings.')
    return found


@cache
def _installed() -> dict[str, EntryPoint]:
    return {entry.name: entry for entry in entry_points(group="pushsync.agents")}
