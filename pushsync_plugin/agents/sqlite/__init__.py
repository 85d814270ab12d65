"""The embedded full-text index: the agent, its file, and search."""

from pushsync_plugin.agents.sqlite.agent import SqliteAgent

__all__ = ["SqliteAgent"]
