"""Apache Solr, standalone or as SolrCloud."""

from pushsync_plugin.agents.solr.agent import SolrAgent

__all__ = ["SolrAgent"]
