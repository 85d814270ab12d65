"""Records from rows: a few queries for each kind in a batch, and no model object."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime, timedelta, tzinfo
from functools import lru_cache, partial
from typing import Any, BinaryIO, NamedTuple
from urllib.parse import quote
from zoneinfo import ZoneInfo

from indico.core.storage.backend import get_storage
from indico.util.fs import secure_filename
from indico.util.string import slugify

from pushsync_plugin.errors import describe
from pushsync_plugin.hosts.indico import dates, papers
from pushsync_plugin.hosts.indico.database import Database, apart, event_setting
from pushsync_plugin.hosts.indico.people import conveners_of, people_on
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
        {event_setting("language", "default_locale", "null")},
        (SELECT title FROM events.labels WHERE id = label_id), label_message
    FROM events.events e WHERE id = ANY(%(ids)s)"""
_TALK_COLUMNS = f"""c.friendly_id,
    (SELECT start_dt FROM events.timetable_entries WHERE contribution_id = c.id), c.duration, CASE
    WHEN NOT c.inherit_location THEN {_place("c")}
    WHEN NOT b.inherit_location THEN {_place("b")}
    WHEN NOT s.inherit_location THEN {_place("s")} END"""
_TALK_TABLES = """events.contributions c
    LEFT JOIN events.session_blocks b ON b.id = c.session_block_id
    LEFT JOIN events.sessions s ON s.id = c.session_id"""
_AUTHOR = "CASE WHEN NOT u.is_system THEN trim(u.first_name || ' ' || u.last_name) END, affiliation"
_CONTENT = {
    "event": """SELECT id, description, start_dt, end_dt, keywords, type, series_id
        FROM events.events WHERE id = ANY(%(ids)s)""",
    "contribution": f"""SELECT c.id, c.description, c.render_mode, c.code, {_TALK_COLUMNS},
            c.keywords, (SELECT name FROM events.contribution_types WHERE id = c.type_id)
        FROM {_TALK_TABLES} WHERE c.id = ANY(%(ids)s)""",
    "subcontribution": f"""SELECT x.id, x.description, x.render_mode, x.code, {_TALK_COLUMNS},
            x.friendly_id, x.duration
        FROM {_TALK_TABLES} JOIN events.subcontributions x ON x.contribution_id = c.id
        WHERE x.id = ANY(%(ids)s)""",
    "attachment": f"""SELECT a.id, a.description, a.modified_dt, {_AUTHOR}, a.link_url,
            f.filename, f.content_type, f.size, f.md5, f.storage_backend, f.storage_file_id
        FROM attachments.attachments a JOIN users.users u ON u.id = a.user_id
        LEFT JOIN attachments.files f ON f.id = a.file_id WHERE a.id = ANY(%(ids)s)""",
    "note": f"""SELECT n.id, n.html, r.created_dt, {_AUTHOR} FROM events.notes n
        LEFT JOIN events.note_revisions r ON r.id = n.current_revision_id
        LEFT JOIN users.users u ON u.id = r.user_id WHERE n.id = ANY(%(ids)s)""",
    **{
        kind: f"""SELECT id, type, revision, at, content_type, size, md5, storage_backend,
            storage_file_id FROM {shown} WHERE id = ANY(%(ids)s)"""
        for kind, shown in papers.SHOWN.items()
    },
}


class Setting(NamedTuple):
    """What all the records of one event share."""

    zone: str = "UTC"
    place: Sequence[str] = ()
    created: datetime | None = None
    locale: str | None = None
    label: str | None = None
    label_message: str = ""


class Content:
    def __init__(self, database: Database, base_url: str) -> None:
        self._database = database
        self._base_url = base_url
        self._edited: dict[str, datetime] = {}

    def fields(self, nodes: Sequence[Node]) -> Iterator[tuple[Node, Fields | Failure]]:
        """All of each record that is the same for every principal."""
        events = {node.event.id for node in nodes if node.event}
        settings = {row[0]: Setting(*row[1:]) for row in self._database.rows_for(_SETTINGS, events)}
        self._edited = dates.last_changes(self._database, nodes)
        conveners = conveners_of(self._database, nodes)
        by_kind: defaultdict[str, dict[int, Node]] = defaultdict(dict)
        for node in nodes:
            by_kind[node.kind][node.id] = node
        for kind, by_id in by_kind.items():
            read: Callable[..., Fields] = getattr(self, f"_{kind}")
            linked = kind in ("event", "contribution", "subcontribution")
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
                if node.key in conveners:
                    fields["people"] = (*fields.get("people", ()), *conveners[node.key])
                fields["language"] = (setting.locale or "").partition("_")[0]
                yield node, fields

    def _event(self, node: Node, setting: Setting, zone: tzinfo, *row: Any) -> Fields:
        description, start, end, keywords, event_type, series = row
        fields = self._located(node, setting.place, setting, zone)
        fields["extra"]["type_format"] = _EVENT_TYPES[event_type]
        fields["extra"]["listed_up_to"] = _visibility_horizon(node)
        if series:
            fields["extra"]["series_id"] = series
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
        fields["keywords"] = (*keywords, *fields["keywords"])
        if type_name:
            fields["extra"]["type_format"] = type_name
        return fields

    def _subcontribution(self, node: Node, setting: Setting, zone: tzinfo, *row: Any) -> Fields:
        *talk, own_number, own_duration = row
        fields = self._talk(node, setting, zone, *talk, part=own_number)
        fields["extra"]["duration"] = own_duration // _MINUTE
        return fields

    def _talk(self, node: Node, setting: Setting, zone: tzinfo, *row: Any, part: int = 0) -> Fields:
        description, render_mode, code, number, start, duration, place = row
        assert node.event
        fields = self._located(node, place or setting.place, setting, zone)
        fields["description"] = plain_text(description, render_mode)
        fields["url"] = self._page(node) if part else f"{self._page(node)}/"
        if node.event.options["is_meeting"] and not node.event.options["published"]:
            # The talk's own address says "not published", but the meeting's page shows it.
            numbers = ("sc", number, part) if part else (number,)
            fields["url"] = f"{self._page(node.event)}/#{slugify(*numbers, node.title, maxlen=30)}"
        fields["keywords"] = (code,) if code else ()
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
            "keywords": (node.parent.title,) if node.parent.title else (),
            "file": None if link else File(name, mime_type, size, md5 or stored[1], opener),
            "extra": extra | {"link": link} if link else extra,
        }

    def _paper(self, node: Node, setting: Setting, zone: tzinfo, *row: Any) -> Fields:
        paper_type, revision, modified, mime_type, size, md5, *stored = row
        talk, name = node.parent, node.title
        assert talk
        assert node.event
        if node.kind == "paper":
            page = f"{self._page(node.event)}/papers/{talk.id}/files/{node.id}-"
        else:
            name = secure_filename(name, f"file-{node.id}")
            page = f"{self._page(talk)}/editing/{paper_type}/{revision}/{node.id}/"
        opener = partial(_open, self._database.app, *stored)
        return {
            "title": talk.title,
            "url": page + quote(name, _SAFE_IN_URL),
            "modified": _local(modified, zone),
            "file": File(node.title, mime_type, size, md5 or stored[1], opener),
            "extra": self._extra(node) | {"type_format": paper_type},
        }

    _proceedings = _paper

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
        if setting.label:
            extra["label"], extra["label_message"] = setting.label, setting.label_message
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
