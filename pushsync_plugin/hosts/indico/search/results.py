"""Results in the shape of `indico.modules.search.result_schemas`."""

from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Any
from urllib.parse import urlsplit

from indico.core.db import db
from indico.modules.attachments.models.attachments import AttachmentType
from indico.modules.events.contributions import contribution_settings
from indico.modules.events.models.events import EventType
from indico.modules.search.base import SearchTarget
from indico.util.i18n import _
from indico.web.flask.util import url_for
from markupsafe import escape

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

_AMENDMENTS = "pushsync"
_IDS = ("event_id", "contribution_id", "subcontribution_id")


def for_indico(results: Results, keeping: object) -> dict[str, Any]:
    return {
        "total": results.total,
        "pages": results.pages,
        "results": [_result(hit) for hit in results.hits],
        "aggregations": {
            name: {"label": str(label), "buckets": _buckets(name, results.facets[facet])}
            for name, (facet, label) in FILTERS.items()
            if facet in results.facets
        },
        "keeping": keeping,
    }


def amend(sender: Any, data: Sequence[Any], orig: Sequence[Any], **_: Any) -> None:
    """Indico makes each hit's address itself, and knows no papers, nor a category's files."""
    for dumped, given in zip(data, orig, strict=True):
        for hit, source in zip(dumped["results"], given["results"], strict=True):
            if _AMENDMENTS in source:
                hit.update(source[_AMENDMENTS])
                _mend_breadcrumbs(hit.get("event_path", ()))


def _mend_breadcrumbs(path: Sequence[dict[str, Any]]) -> None:
    """A talk has no page in a meeting that was once an unpublished conference."""
    for crumb in path[1:]:
        event = db.m.Event.get(path[0]["id"])
        if event.type_ == EventType.meeting and not contribution_settings.get(event, "published"):
            crumb["url"] = event.url


def _result(hit: Hit) -> dict[str, Any]:
    ids = {f"{kind}_id": n for kind, n in map(split_key, (*(a.key for a in hit.path), hit.key))}
    people = [
        {"name": each.name, "affiliation": each.affiliation or None}
        for each in hit.people
        if each.role != CONVENER
    ]
    address = urlsplit(hit.url)._replace(scheme="", netloc="").geturl()
    result = {name: ids.get(name) for name in _IDS} | {
        "title": hit.title,
        "category_path": [
            {"id": split_key(each.key)[1], "title": each.title}
            for each in hit.path
            if each.type == "category"
        ],
        _AMENDMENTS: {"url": address} if hit.type != "note" else {},
    }
    if hit.type in ("event", "contribution", "subcontribution"):
        return result | _happening(hit) | {"persons": people}
    result |= {"user": next(iter(people), None), "modified_dt": hit.modified}
    if hit.type == "note":
        content = "".join(part.text for part in hit.snippet)
        result |= {"note_id": ids["note_id"], "content": content}
        return result | {"type": SearchTarget.event_note, "highlight": _highlight(hit, "content")}
    if not ids.get("event_id") or hit.type != "attachment":
        # With these ids Indico builds an address and finds no folder. Then we correct it.
        true_ids = {"event_id": ids.get("event_id"), "attachment_id": ids.get("attachment_id")}
        result[_AMENDMENTS] |= true_ids | {"folder_id": None, "event_path": _event_path(hit, ids)}
        result |= {"event_id": 0, "attachment_id": 0, "folder_id": 0}
    else:
        result |= {"attachment_id": ids["attachment_id"], "folder_id": hit.extra["folder_id"]}
    return result | {
        "type": SearchTarget.attachment,
        "attachment_type": AttachmentType.file if hit.file_name else AttachmentType.link,
        "filename": hit.file_name or None,
    }


def _happening(hit: Hit) -> dict[str, Any]:
    extra = hit.extra
    fields = {
        "type": SearchTarget[hit.type],
        "description": hit.description,
        "start_dt": hit.start,
        "end_dt": hit.end,
        "location": {part: extra.get(part, "") for part in ("venue_name", "room_name", "address")},
        "highlight": _highlight(hit, "description"),
    }
    if hit.type == "event":
        return fields | {"event_type": EventType[extra.get("type_format", "conference")]}
    return fields | {"duration": timedelta(minutes=extra.get("duration", 0))}


def _highlight(hit: Hit, field: str) -> dict[str, list[str]]:
    """The page takes this as HTML."""
    if not any(part.marked for part in hit.snippet):
        return {}
    parts = (f"<em>{escape(text)}</em>" if marked else escape(text) for text, marked in hit.snippet)
    return {field: ["".join(parts)]}


def _event_path(hit: Hit, ids: Mapping[str, int]) -> list[dict[str, Any]]:
    if "event_id" not in ids:
        return []
    event = {"event_id": ids["event_id"]}
    talk = event | {"contrib_id": ids["contribution_id"]}
    pages = {
        "event": url_for("events.display", **event),
        "contribution": url_for("contributions.display_contribution", **talk),
    }
    return [
        {"type": a.type, "id": ids[f"{a.type}_id"], "title": a.title, "url": pages[a.type]}
        for a in hit.path
        if a.type in pages
    ]


def _buckets(name: str, values: Sequence[FacetValue]) -> list[dict[str, Any]]:
    labels = {}
    if name == "category":
        category = db.m.Category
        wanted = category.id.in_([int(value) for value, total in values])
        titles = db.session.query(category.id, category.title).filter(wanted)
        labels = {str(number): title for number, title in titles}
    return [{"key": labels.get(v, v), "filter": v, "count": total} for v, total in values]
