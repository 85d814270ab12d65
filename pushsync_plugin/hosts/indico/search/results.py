"""Results as the JSON that `indico.modules.search.result_schemas` gives Indico's search page."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import Any
from urllib.parse import urlsplit

from indico.core.db import db
from indico.modules.events.contributions import contribution_settings
from indico.modules.events.models.events import EventType
from indico.util.i18n import _
from indico.web.flask.util import url_for
from markupsafe import escape
from sqlalchemy import text

from pushsync_plugin.hosts.indico.keys import split_key
from pushsync_plugin.hosts.indico.people import CONVENER
from pushsync_plugin.search import FacetValue, Hit, Results

FILTERS = {
    "person_affiliation": ("affiliation", _("Affiliation")),
    "person_name": ("people", _("Person")),
    "type_format": ("extra.type_format", _("Type")),
    "venue": ("location", _("Location")),
    "start_range": ("year", _("Year")),
    "category": ("extra.category_id", _("Category")),
}
"""The sidebar. For each name in a search's address, its facet and its heading."""

_HITS = "pushsync_hits"
_CATEGORY_TITLES = text("SELECT id::text, title FROM categories.categories WHERE id = ANY(:ids)")
# For each step of a breadcrumb, its page and what that calls its id.
_PAGES = {
    "event": ("events.display", "event_id"),
    "contribution": ("contributions.display_contribution", "contrib_id"),
    "subcontribution": ("contributions.display_subcontribution", "subcontrib_id"),
}


def for_indico(results: Results) -> dict[str, Any]:
    return {
        "total": results.total,
        "pages": results.pages,
        "results": [],
        _HITS: [_result(hit) for hit in results.hits],
        "aggregations": {
            name: {"label": str(label), "buckets": _buckets(name, results.facets[facet])}
            for name, (facet, label) in FILTERS.items()
            if facet in results.facets
        },
    }


def put_hits_in(sender: Any, data: Sequence[Any], orig: Sequence[Any], **_: Any) -> None:
    """Hits pass Indico's schemas by, which have no address for a paper or a category's file."""
    for dumped, given in zip(data, orig, strict=True):
        dumped["results"] += given.get(_HITS, [])


def _result(hit: Hit) -> dict[str, Any]:
    # An agent may omit either `path` or `extra`.
    places = map(split_key, (*(ancestor.key for ancestor in hit.path), hit.key))
    ids = {name: value for name, value in hit.extra.items() if name.endswith("_id")}
    ids |= {f"{kind}_id": number for kind, number in places}
    people = [
        {"name": each.name, "affiliation": each.affiliation or None}
        for each in hit.people
        if each.role != CONVENER
    ]
    result: dict[str, Any] = {
        "type": hit.type,
        "title": hit.title,
        "url": urlsplit(hit.url)._replace(scheme="", netloc="").geturl(),
        "category_path": list(_category_path(hit)),
    }
    if hit.type != "event":
        result["event_path"] = list(_event_path(hit))
    if hit.type in _PAGES:
        own_ids = {name: ids[name] for kind in _PAGES if (name := f"{kind}_id") in ids}
        return result | own_ids | _happening(hit) | {"persons": people}
    result |= {f"{kind}_id": ids.get(f"{kind}_id") for kind in _PAGES}
    result |= {"user": next(iter(people), None), "modified_dt": _utc(hit.modified)}
    if hit.type == "note":
        if event := ids.get("event_id"):
            result["url"] = url_for("event_notes.goto", event_id=event, note_id=ids["note_id"])
        return result | {
            "type": "event_note",
            "note_id": ids["note_id"],
            "content": "".join(part.text for part in hit.snippet),
            "highlight": _highlight(hit, "content"),
        }
    return result | {
        "type": "attachment",
        "attachment_id": ids.get("attachment_id"),
        "folder_id": hit.extra.get("folder_id"),
        "attachment_type": "file" if hit.file_name else "link",
        "filename": hit.file_name or None,
    }


def _happening(hit: Hit) -> dict[str, Any]:
    extra = hit.extra
    fields = {
        "description": hit.description,
        "start_dt": _utc(hit.start),
        "end_dt": _utc(hit.end),
        "location": {part: extra.get(part, "") for part in ("venue_name", "room_name", "address")},
        "highlight": _highlight(hit, "description"),
    }
    if hit.type == "event":
        return fields | {"event_type": extra.get("type_format")}
    return fields | {"duration": extra.get("duration")}


def _utc(time: datetime | None) -> str | None:
    return time.astimezone(UTC).isoformat() if time else None


def _highlight(hit: Hit, field: str) -> dict[str, list[str]]:
    """The page takes this as HTML."""
    if not any(part.marked for part in hit.snippet):
        return {}
    parts = (f"<em>{escape(part)}</em>" if marked else escape(part) for part, marked in hit.snippet)
    return {field: ["".join(parts)]}


def _category_path(hit: Hit) -> Iterator[dict[str, Any]]:
    for ancestor in hit.path:
        kind, number = split_key(ancestor.key)
        if kind == "category":
            url = url_for("categories.display", category_id=number)
            yield {"type": kind, "id": number, "title": ancestor.title, "url": url}


def _event_path(hit: Hit) -> Iterator[dict[str, Any]]:
    ids: dict[str, int] = {}
    for ancestor in hit.path:
        kind, number = split_key(ancestor.key)
        if kind in _PAGES:
            page, name = _PAGES[kind]
            ids[name] = number
            if kind == "event" or _talks_have_pages(db.m.Event.get(ids["event_id"])):
                url = url_for(page, **ids)
            yield {"type": kind, "id": number, "title": ancestor.title, "url": url}


def _talks_have_pages(event: Any) -> bool:
    """They have none in a meeting that was once an unpublished conference."""
    return event.type_ != EventType.meeting or contribution_settings.get(event, "published")


def _buckets(name: str, values: Sequence[FacetValue]) -> list[dict[str, Any]]:
    labels = {}
    if name == "category":
        ids = [int(value) for value, total in values]
        labels = dict(db.session.execute(_CATEGORY_TITLES, {"ids": ids}).all())
    return [{"key": labels.get(v, v), "filter": v, "count": total} for v, total in values]
