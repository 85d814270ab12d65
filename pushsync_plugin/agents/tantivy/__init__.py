"""The embedded search engine."""

from pushsync_plugin.agents.tantivy.agent import TantivyAgent

__all__ = ["TantivyAgent"]
