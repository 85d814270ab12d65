"""Snippets and facets for plone.restapi's `@search`."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from plone.base.utils import is_truthy
from plone.restapi.batching import HypermediaBatch
from zExceptions import BadRequest

from pushsync_plugin.fields import Words
from pushsync_plugin.fulltext.request import LARGEST_PAGE
from pushsync_plugin.hosts.plone.catalog import Catalog
from pushsync_plugin.hosts.plone.rights import SEES_INACTIVE, visitor_grants
from pushsync_plugin.hosts.plone.search import host_of, viewable
from pushsync_plugin.hosts.plone.searchable_text import text_of, words_to_mark
from pushsync_plugin.hosts.plone.sites import site_of
from pushsync_plugin.search import SearchRefused, SearchRequest, SearchUnavailable, Visitor, search


def answering(answer: Callable[..., Any], handler: Any, query: Any = None) -> Any:
    """Both are left out while the engine does not answer."""
    query = dict(query or {})
    snippets, facets = is_truthy(query.pop("snippets", "")), query.pop("facets", [])
    if not (snippets or facets):
        return answer(handler, query)
    handler.catalog = found = _WholeResult(handler.catalog)
    reply = answer(handler, query)
    if not reply:
        return reply
    site = site_of(handler.context)
    catalog = Catalog(site)
    grants = visitor_grants(site)
    if found.query.get("show_inactive") or site.portal_catalog.allow_inactive(found.query):
        grants |= {SEES_INACTIVE}
    visitor = Visitor(grants, partial(viewable, site), True)

    def ask(brains: Any, **request: Any) -> Any:
        keys = [catalog.key_of(brain.getRID()) for brain in brains]
        return search(host_of(site), SearchRequest(keys=keys, **request), visitor)

    with suppress(SearchUnavailable):
        if facets:
            given = facets if isinstance(facets, list) else [facets]
            names = Words.split(",".join(map(str, given)))
            try:
                counted = ask(found.brains, words="", facets=names, page_size=1)
            except SearchRefused as error:
                raise BadRequest(str(error)) from None
            reply["facets"] = counted.as_json()["facets"]
        if snippets:
            page = list(HypermediaBatch(handler.request, found.brains))[:LARGEST_PAGE]
            words = words_to_mark(text_of(found.query) or "")
            with suppress(SearchRefused):
                hits = ask(page, words=words, facets=(), page_size=LARGEST_PAGE).hits
                keys = {brain.getURL(): catalog.key_of(brain.getRID()) for brain in page}
                parts = {hit.key: [part._asdict() for part in hit.snippet] for hit in hits}
                for item in reply["items"]:
                    item["snippet"] = parts.get(keys.get(item["@id"]), [])
    return reply


class _WholeResult:
    """Stands for the handler's catalog, and keeps all pages of what it finds."""

    def __init__(self, tool: Any) -> None:
        self._tool = tool

    def searchResults(self, b_start: int = 0, b_size: int = 0, **query: Any) -> Any:
        self.query, self.brains = query, self._tool.searchResults(**query)
        return self.brains
