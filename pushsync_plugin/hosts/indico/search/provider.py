"""Answers Indico's search pages from the index, or lets Indico's own search step in."""

import logging
import re
from collections.abc import Mapping, Sequence
from typing import Any

from indico.core.db import db
from indico.core.plugins import plugin_engine
from indico.modules.search.base import IndicoSearchProvider, SearchOption, SearchTarget
from indico.modules.search.internal import InternalSearch
from indico.util.i18n import _

from pushsync_plugin.fulltext.query import Sort
from pushsync_plugin.fulltext.request import DEEPEST_HIT, LONGEST_QUERY
from pushsync_plugin.hosts.indico.keys import PAPER_KINDS
from pushsync_plugin.hosts.indico.search import results
from pushsync_plugin.hosts.indico.search.visitors import RequestVisitor
from pushsync_plugin.search import SearchRequest, SearchUnavailable, search, search_state

log = logging.getLogger("pushsync")

_TYPES = {
    SearchTarget.event: ("event",),
    SearchTarget.contribution: ("contribution",),
    SearchTarget.subcontribution: ("subcontribution",),
    SearchTarget.attachment: ("attachment", *PAPER_KINDS),
    SearchTarget.event_note: ("note",),
}
# The names in addresses are the citadel plugin's, so that bookmarked searches keep working.
_SORTS: dict[str, tuple[Sort, object]] = {
    "bestmatch": ("relevance", _("Most relevant")),
    "mostrecent": ("newest", _("Newest first")),
    "-mostrecent": ("oldest", _("Oldest first")),
}
_PLACEHOLDERS = {
    "title": _("The title of an event, contribution, etc."),
    "person": _("The name of a speaker, author, chair or convener"),
    "affiliation": _("That person's affiliation"),
    "location": _("A venue, room or address"),
    "keyword": _("A keyword, programme code or folder"),
    "file": _("The name of a file"),
}
_PART_OF_LOCATION = re.compile(r"\b(?:venue|room|address):")
_OWN_PAGES = 10**10
"""Indico's own search pages by ids. Adding this keeps them apart from the numbers of our pages."""


class PushSyncSearch(IndicoSearchProvider):
    def __init__(self) -> None:
        self._host = plugin_engine.get_plugin("pushsync").host

    def search(
        self,
        query: str,
        user: Any = None,
        page: int | None = None,
        object_types: Sequence[SearchTarget] = (),
        *,
        admin_override_enabled: bool = False,
        **params: Any,
    ) -> dict[str, Any]:
        page, override = page or 1, admin_override_enabled
        if abs(page) < _OWN_PAGES:
            try:
                request = self._request(query, page, object_types, params)
                visitor = RequestVisitor(self._host, user, override, request.within)
                return results.for_indico(search(self._host, request, visitor.for_search()))
            except SearchUnavailable:
                pass  # `status` says why.
            except Exception:
                log.exception("A search failed, so Indico's own search answered it.")
                db.session.rollback()
        own_page = _shifted(page, -_OWN_PAGES) if abs(page) >= _OWN_PAGES else None
        answer = InternalSearch().search(
            query, user, own_page, object_types, admin_override_enabled=override, **params
        )
        pages = answer["pagenav"].items()
        return answer | {"pagenav": {way: to and _shifted(to, _OWN_PAGES) for way, to in pages}}

    def get_placeholders(self) -> list[SearchOption]:
        return self._offered(_PLACEHOLDERS)

    def get_sort_options(self) -> list[SearchOption]:
        return self._offered({name: label for name, (sort, label) in _SORTS.items()})

    def _offered(self, labels: Mapping[str, object]) -> list[SearchOption]:
        serving = search_state(self._host).serving
        return [SearchOption(key, str(label)) for key, label in labels.items() if serving]

    def _request(
        self, query: str, page: int, targets: Sequence[SearchTarget], params: Mapping[str, Any]
    ) -> SearchRequest:
        places = (f"{k}:{params[f'{k}_id']}" for k in ("event", "category") if f"{k}_id" in params)
        within = next(places, None)
        facets = {name: facet for name, (facet, label) in results.FILTERS.items()}
        return SearchRequest(
            words=_PART_OF_LOCATION.sub("location:", query)[:LONGEST_QUERY],
            types=[kind for target in targets for kind in _TYPES.get(target, [target.name])],
            within=within,
            chosen={facet: [str(params[name])] for name, facet in facets.items() if name in params},
            # An event's search page has no sidebar.
            facets=() if "event_id" in params else tuple(facets.values()),
            sort=_SORTS.get(str(params.get("sort")), _SORTS["bestmatch"])[0],
            page=min(max(page, 1), DEEPEST_HIT // self.RESULTS_PER_PAGE),
            page_size=self.RESULTS_PER_PAGE,
        )


def _shifted(page: int, distance: int) -> int:
    """Further from zero, since the sign tells the way."""
    return page + distance if page > 0 else page - distance
