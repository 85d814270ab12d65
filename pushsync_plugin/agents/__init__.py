"""Agents: the base class, and one module for each receiver."""

from pushsync_plugin.agents.base import AgentContext, DataSyncAgent

__all__ = ["AgentContext", "DataSyncAgent"]
