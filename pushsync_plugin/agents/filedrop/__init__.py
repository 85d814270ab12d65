"""File drops: the agent, the places that take its packages, and acknowledgements."""

from pushsync_plugin.agents.filedrop.agent import FiledropAgent

__all__ = ["FiledropAgent"]
