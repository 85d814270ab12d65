"""Agents: the base class, and a module or package for each receiver."""

from pushsync_plugin.agents.base import AgentContext, DataSyncAgent

__all__ = ["AgentContext", "DataSyncAgent"]
