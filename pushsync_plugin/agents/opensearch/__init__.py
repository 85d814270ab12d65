"""OpenSearch and Elasticsearch: the agent, and the index behind its alias."""

from pushsync_plugin.agents.opensearch.agent import OpenSearchAgent

__all__ = ["OpenSearchAgent"]
