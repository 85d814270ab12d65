"""Citadel: the agent, its documents, and how they are found again."""

from pushsync_plugin.agents.citadel.agent import CitadelAgent

__all__ = ["CitadelAgent"]
