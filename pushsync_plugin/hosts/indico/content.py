"""Records from rows: a few queries for each kind in a batch, and no model object."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime, timedelta, tzinfo
from functools import lru_cache, partial
from typing import Any, BinaryIO, NamedTuple
from urllib.parse import quote
from zoneinfo import ZoneInfo

from indico.core.storage.backend import get_storage

from pushsync_plugin.errors import describe
from pushsync_plugin.hosts.indico.database import Database, apart
from pushsync_plugin.hosts.indico.people import people_on
from pushsync_plugin.hosts.indico.text import HTML, plain_text
from pushsync_plugin.hosts.indico.tree import Node
from pushsync_plugin.records import Failure, File, Person

Fields = dict[str, Any]

_EVENT_TYPES = {1: "lecture", 2: "meeting", 3: "conference"}
_MINUTE = timedelta(minutes=1)
_SAFE_IN_URL = "!$&'()*+,:;=@"


def _place(alias: str) -> str:
    """LocationMixin's venue_name, room_name and address, where they are the object's own."""
    return f"""ARRAY[
        coalesce((SELECT name FROM roombooking.locations WHERE id = {alias}.venue_id),
            {alias}.venue_name),
        coalesce((SELECT format(l.room_name_format, r.building, r.floor, r.number, r.site)
                || coalesce(' - ' || r.verbose_name, '')
            FROM roombooking.rooms r JOIN roombooking.locations l ON l.id = r.location_id
            WHERE r.id = {alias}.room_id), {alias}.room_name),
        {alias}.address]"""


_SETTINGS = f"""SELECT id, timezone, {_place("e")}, created_dt,
        (SELECT value FROM events.settings
            WHERE event_id = e.id AND module = 'language' AND name = 'default_locale')
    FROM events.events e WHERE id = ANY(%(ids)s)"""
# Indico keeps no time of change for an event or a talk, but it logs the edits to them.
_LAST_EDITS = """SELECT coalesce('subcontribution:' || (meta ->> 'subcontribution_id'),
        'contribution:' || (meta ->> 'contribution_id'), 'event:' || event_id), max(logged_dt)
    FROM events.logs WHERE event_id = ANY(%(ids)s)
    AND module IN ('Event', 'Contributions', 'Subcontributions') GROUP BY 1"""
_TALK_COLUMNS = f"""
    (SELECT start_dt FROM events.timetable_entries WHERE contribution_id = c.id), c.duration, CASE
    WHEN NOT c.inherit_location THEN {_place("c")}
    WHEN NOT b.inherit_location THEN {_place("b")}
    WHEN NOT s.inherit_location THEN {_place("s")} END"""
_TALK_TABLES = """events.contributions c
    LEFT JOIN events.session_blocks b ON b.id = c.session_block_id
    LEFT JOIN events.sessions s ON s.id = c.session_id"""
_AUTHOR = "CASE WHEN NOT u.is_system THEN trim(u.first_name || ' ' || u.last_name) END, affiliation"
_CONTENT = {
    "event": """SELECT id, description, start_dt, end_dt, keywords, type
        FROM events.events WHERE id = ANY(%(ids)s)""",
    "contribution": f"""SELECT c.id, c.description, c.render_mode, {_TALK_COLUMNS}, c.keywords,
            (SELECT name FROM events.contribution_types WHERE id = c.type_id)
        FROM {_TALK_TABLES} WHERE c.id = ANY(%(ids)s)""",
    "subcontribution": f"""SELECT x.id, x.description, x.render_mode, {_TALK_COLUMNS}, x.duration
        FROM {_TALK_TABLES} JOIN events.subcontributions x ON x.contribution_id = c.id
        WHERE x.id = ANY(%(ids)s)""",
    "attachment": f"""SELECT a.id, a.description, a.modified_dt, {_AUTHOR}, a.link_url,
            f.filename, f.content_type, f.size, f.md5, f.storage_backend, f.storage_file_id
        FROM attachments.attachments a JOIN users.users u ON u.id = a.user_id
        LEFT JOIN attachments.files f ON f.id = a.file_id WHERE a.id = ANY(%(ids)s)""",
    "note": f"""SELECT n.id, n.html, r.created_dt, {_AUTHOR} FROM events.notes n
        LEFT JOIN events.note_revisions r ON r.id = n.current_revision_id
        LEFT JOIN users.users u ON u.id = r.user_id WHERE n.id = ANY(%(ids)s)""",
}


class Setting(NamedTuple):
    """What all the records of one event share."""

    zone: str = "UTC"
    place: Sequence[str] = ()
    created: datetime | None = None
    locale: str | None = None


class Content:
    def __init__(self, database: Database, base_url: str) -> None:
        self._database = database
        self._base_url = base_url
        self._edited: dict[str, datetime] = {}

    def fields(self, nodes: Sequence[Node]) -> Iterator[tuple[Node, Fields | Failure]]:
        """All of each record that is the same for every principal."""
        events = {node.event.id for node in nodes if node.event}
        settings = {row[0]: Setting(*row[1:]) for row in self._database.rows_for(_SETTINGS, events)}
        self._edited.update(self._database.rows_for(_LAST_EDITS, events))
        by_kind: defaultdict[str, dict[int, Node]] = defaultdict(dict)
        for node in nodes:
            by_kind[node.kind][node.id] = node
        for kind, by_id in by_kind.items():
            read: Callable[..., Fields] = getattr(self, f"_{kind}")
            linked = kind not in ("attachment", "note")
            people = people_on(self._database, kind, by_id) if linked else {}
            for number, *row in self._database.rows_for(_CONTENT[kind], by_id):
                node = by_id[number]
                setting = settings[node.event.id] if node.event else Setting()
                try:
                    fields = read(node, setting, ZoneInfo(setting.zone), *row)
                except Exception as error:
                    yield node, Failure(describe(error))
                    continue
                if number in people:
                    fields["people"] = tuple(people[number])
                fields["language"] = (setting.locale or "").partition("_")[0]
                yield node, fields

    def _event(self, node: Node, setting: Setting, zone: tzinfo, *row: Any) -> Fields:
        description, start, end, keywords, event_type = row
        fields = self._located(node, setting.place, setting, zone)
        fields["extra"]["type_format"] = _EVENT_TYPES[event_type]
        fields["extra"]["listed_up_to"] = _visibility_horizon(node)
        return fields | {
            "description": plain_text(description, HTML),
            "url": f"{self._page(node)}/",
            "start": _local(start, zone),
            "end": _local(end, zone),
            "keywords": tuple(keywords),
        }

    def _contribution(self, node: Node, setting: Setting, zone: tzinfo, *row: Any) -> Fields:
        *talk, keywords, type_name = row
        fields = self._talk(node, setting, zone, *talk)
        fields["url"] += "/"
        fields["keywords"] = tuple(keywords)
        if type_name:
            fields["extra"]["type_format"] = type_name
        return fields

    def _subcontribution(self, node: Node, setting: Setting, zone: tzinfo, *row: Any) -> Fields:
        *talk, own_duration = row
        fields = self._talk(node, setting, zone, *talk)
        fields["extra"]["duration"] = own_duration // _MINUTE
        return fields

    def _talk(self, node: Node, setting: Setting, zone: tzinfo, *row: Any) -> Fields:
        description, render_mode, start, duration, place = row
        fields = self._located(node, place or setting.place, setting, zone)
        fields["description"] = plain_text(description, render_mode)
        fields["url"] = self._page(node)
        fields["extra"]["duration"] = duration // _MINUTE
        if start:
            fields["start"], fields["end"] = _local(start, zone), _local(start + duration, zone)
        return fields

    def _attachment(self, node: Node, setting: Setting, zone: tzinfo, *row: Any) -> Fields:
        description, modified, author, affiliation, link, name, mime_type, size, md5, *stored = row
        assert node.parent
        if not link and not name:
            raise LookupError("The attachment has neither a file nor a link.")
        extra = self._extra(node) | {"type_format": "link" if link else "file"}
        filename = "go" if link else quote(name, _SAFE_IN_URL)
        opener = partial(_open, self._database.app, *stored)
        return {
            "title": node.title,
            "description": description.strip(),
            "url": f"{self._page(node)}/attachments/{node.parent.id}/{node.id}/{filename}",
            "modified": _local(modified, zone),
            "people": (Person(author, affiliation, "uploader"),) if author else (),
            "file": None if link else File(name, mime_type, size, md5 or stored[1], opener),
            "extra": extra | {"link": link} if link else extra,
        }

    def _note(self, node: Node, setting: Setting, zone: tzinfo, *row: Any) -> Fields:
        html, modified, author, affiliation = row
        assert node.parent
        return {
            "title": node.parent.title,
            "text": plain_text(html, HTML),
            "url": f"{self._page(node)}/note/",
            "modified": _local(modified, zone),
            "people": (Person(author, affiliation, "author"),) if author else (),
            "extra": self._extra(node),
        }

    def _located(self, node: Node, place: Sequence[str], setting: Setting, zone: tzinfo) -> Fields:
        extra = self._extra(node)
        extra["venue_name"], extra["room_name"], extra["address"] = venue, room, address = place
        return {
            "title": node.title,
            "location": ", ".join(filter(None, (room, venue, *address.splitlines()))),
            "modified": _local(self._edited.get(node.key, setting.created), zone),
            "extra": extra,
        }

    def _extra(self, node: Node) -> Fields:
        """The ids of the object and of what it lies in, up to its own category."""
        extra: Fields = {"site": self._base_url}
        each: Node | None = node
        while each:
            extra[f"{each.kind}_id"] = each.id
            each = None if each.kind == "category" else each.parent
        return extra

    def _page(self, node: Node) -> str:
        """The address of the object, or of what it is attached to. url_for is too slow."""
        if node.kind in ("event", "category"):
            return f"{self._base_url}/{node.kind}/{node.id}"
        above = node.event if node.kind == "contribution" else node.parent
        assert above
        if node.kind in ("attachment", "folder", "note"):
            return self._page(above)
        return f"{self._page(above)}/{node.kind}s/{node.id}"


@lru_cache(maxsize=256)  # One talk starts as another ends, and many share a time of change.
def _local(utc: datetime | None, zone: tzinfo) -> datetime | None:
    return utc.replace(tzinfo=UTC).astimezone(zone) if utc else None


def _visibility_horizon(event: Node) -> str | None:
    """The highest category whose overviews list the event, as Event.is_visible_in has it."""
    levels = event.options["visibility"]
    horizon, category = None, event.parent
    while category and levels != 0:
        horizon = category.key
        limits = [each for each in (levels, category.options["visibility"]) if each is not None]
        levels = min(limits) - 1 if limits else None
        category = category.parent
    return horizon


def _open(app: Any, backend: str, file_id: str) -> BinaryIO:
    return apart(app, lambda: get_storage(backend).open(file_id))
