"""What agents that speak HTTP share: settings, sessions, deadlines and the meaning of replies."""

from pushsync_plugin.agents.http.agent import HttpAgent, HttpBatchAgent, by_key
from pushsync_plugin.agents.http.replies import Reply, RequestFailed
from pushsync_plugin.agents.http.settings import IHttpBatchSettings, IHttpSettings, ILoginSettings

__all__ = [
    "HttpAgent",
    "HttpBatchAgent",
    "IHttpBatchSettings",
    "IHttpSettings",
    "ILoginSettings",
    "Reply",
    "RequestFailed",
    "by_key",
]
