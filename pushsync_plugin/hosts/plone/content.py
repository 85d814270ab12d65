"""A Dexterity object as a record."""

from collections.abc import Callable
from datetime import UTC, datetime, tzinfo
from functools import cache
from typing import Any
from urllib.parse import quote

from plone.app.textfield.value import RichTextValue
from plone.dexterity.utils import datify
from plone.uuid.interfaces import ATTRIBUTE_NAME

from pushsync_plugin.hosts.plone.files import as_file
from pushsync_plugin.hosts.plone.rights import Rights
from pushsync_plugin.hosts.plone.schemas import TypeSchema, describe_type
from pushsync_plugin.hosts.plone.sites import public_url, timezone_of
from pushsync_plugin.hosts.plone.text import body_text
from pushsync_plugin.records import Ancestor, Person, Record

_DATES = {"created": "creation_date", "effective": "effective_date", "expires": "expiration_date"}


class RecordReader:
    """Reads what one principal's view of a page would show.

    `borrow` is told of each persistent value before it is woken, so that it can be put back.
    """

    def __init__(self, site: Any, rights: Rights, borrow: Callable[[Any], None]) -> None:
        self._rights = rights
        self._borrow = borrow
        self._describe = cache(describe_type)
        self._site_url = public_url(site)
        self._zone = timezone_of(site)
        # The plain address of a file or an image downloads it, and "/view" is its page.
        self._with_view = site.portal_registry.get("plone.types_use_view_action_in_listings") or ()

    def ancestor(self, key: str, obj: Any) -> Ancestor:
        shown = self._shown(obj, self._describe(obj.portal_type), "title")
        return Ancestor(key, obj.Title() if shown else "", obj.portal_type)

    def record(
        self, obj: Any, path: str, above: tuple[Ancestor, ...], readers: tuple[str, ...]
    ) -> Record:
        portal_type = obj.portal_type
        schema = self._describe(portal_type)
        hidden = {name for name in schema.permissions if not self._shown(obj, schema, name)}
        values = {name: read(obj) for name, read in schema.readers.items() if name not in hidden}
        for value in values.values():
            self._borrow(value._raw_holder if isinstance(value, RichTextValue) else value)
        placed = {name: values.get(name) for name in schema.placed}
        texts = (body_text(obj, values.get(name)) for name in schema.body)
        file = next((values[name] for name in schema.files if values.get(name) is not None), None)
        dates = {name: getattr(obj, field) for name, field in _DATES.items() if name not in hidden}
        contact = placed.get("contact_name")
        start, end = _times(placed)
        return Record(
            key=getattr(obj, ATTRIBUTE_NAME),
            type=portal_type,
            title="" if "title" in hidden else obj.Title(),
            description="" if "description" in hidden else obj.Description(),
            text="\n".join(filter(None, texts)),
            url=self._site_url + quote(path) + ("/view" if portal_type in self._with_view else ""),
            path=above,
            start=_in_zone(start, self._zone),
            end=_in_zone(end, self._zone),
            modified=_in_utc(obj.modification_date),
            location=placed.get("location") or "",
            people=(Person(contact, role="contact"),) if contact else (),
            keywords=() if "subjects" in hidden else obj.Subject(),
            language="" if "language" in hidden else obj.Language() or "",
            file=None if file is None else as_file(file),
            readers=readers,
            extra={name: time.isoformat() for name, d in dates.items() if (time := _in_utc(d))},
        )

    def _shown(self, obj: Any, schema: TypeSchema, name: str) -> bool:
        if name not in schema.permissions:
            return True
        permission = schema.permissions[name]
        return permission is not None and self._rights.may_send_field(permission, obj)


def _times(placed: dict[str, Any]) -> tuple[datetime | None, datetime | None]:
    """As IEventAccessor, which ignores read permissions and moves a recurring event with time."""
    whole_day, open_end = placed.get("whole_day"), placed.get("open_end")
    start, end = placed.get("start"), placed.get("start" if open_end else "end")
    if start and whole_day:
        start = start.replace(hour=0, minute=0, second=0, microsecond=0)
    if end and (whole_day or open_end):
        end = end.replace(hour=23, minute=59, second=59, microsecond=0)
    return start, end


def _in_zone(time: datetime | None, zone: tzinfo) -> datetime | None:
    return time if time is None or time.tzinfo else time.replace(tzinfo=zone)


def _in_utc(time: Any) -> datetime | None:
    time = datify(time)
    return None if time is None else datetime.fromtimestamp(time.timeTime(), UTC)
