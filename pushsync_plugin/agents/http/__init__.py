"""What agents that speak HTTP share: settings, sessions, deadlines and the meaning of replies."""

from pushsync_plugin.agents.http.agent import (
    HttpAgent,
    HttpBatchAgent,
    IHttpBatchSettings,
    IHttpSettings,
    ILoginSettings,
    by_key,
)
from pushsync_plugin.agents.http.replies import Reply, RequestFailed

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
