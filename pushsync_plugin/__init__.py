"""pushsync keeps search engines and other receivers in step with a content application."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pushsync_plugin.agents.base import DataSyncAgent as DataSyncAgent
    from pushsync_plugin.changes import Change as Change
    from pushsync_plugin.changes import Delivered as Delivered
    from pushsync_plugin.changes import Pending as Pending
    from pushsync_plugin.changes import Refused as Refused
    from pushsync_plugin.changes import Unavailable as Unavailable
    from pushsync_plugin.control.manager import DataSyncAgentManager as DataSyncAgentManager
    from pushsync_plugin.cycle.task import DataSyncTask as DataSyncTask
    from pushsync_plugin.records import Record as Record
    from pushsync_plugin.settings import IAgentSettings as IAgentSettings

# Imported on first use, so that the command line starts at once.
_HOMES = {
    "Change": "changes",
    "DataSyncAgent": "agents.base",
    "DataSyncAgentManager": "control.manager",
    "DataSyncTask": "cycle.task",
    "Delivered": "changes",
    "IAgentSettings": "settings",
    "Pending": "changes",
    "Record": "records",
    "Refused": "changes",
    "Unavailable": "changes",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
