"""What all search engines share: words, index entries, queries and results.

It knows neither storage nor a host, so agents may import it. Hosts call `pushsync_plugin.search`.
"""
