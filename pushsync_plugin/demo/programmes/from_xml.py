"""Reads the schedule XML of Pentabarf, which frab, pretalx and others write too."""

from html import escape
from typing import Any

from lxml import etree

from pushsync_plugin.demo.programmes.schedule import (
    SCHEDULE_FIELDS,
    TALK_FIELDS,
    Malformed,
    Schedule,
    Talk,
)


def read_xml(text: str) -> Schedule:
    # libxml2 bounds the growth of internal entities, and external ones are an error.
    parser = etree.XMLParser(
        encoding="utf-8", resolve_entities="internal", no_network=True, remove_comments=True
    )
    try:
        root = etree.fromstring(text.encode(), parser)
    except etree.XMLSyntaxError as error:
        raise Malformed(f"the XML is malformed: {error.msg}") from None
    if etree.QName(root).localname != "schedule":
        raise Malformed(f"it holds <{etree.QName(root).localname}>, and not <schedule>")
    talks = [_talk(event) for event in root.iter("{*}event")]
    if not talks and root.find("{*}conference") is None:
        raise Malformed("it has neither a <conference> nor any <event>")
    conference = {name: _text(root, f"conference/{{*}}{name}") for name in SCHEDULE_FIELDS}
    return Schedule(talks, **conference)


def _talk(event: Any) -> Talk:
    day: Any = next(event.iterancestors("{*}day"), {})
    room: Any = next(event.iterancestors("{*}room"), {})
    return Talk(
        id=(event.get("id") or event.get("guid") or "").strip(),
        day=day.get("date", ""),
        day_start=day.get("start", ""),
        room=_text(event, "room") or room.get("name", ""),
        keywords=[_text(event, "track")],
        speakers=[_text(person, "name") or _content(person) for person in event.iter("{*}person")],
        attachments=[
            (_content(attachment), attachment.get("href", ""))
            for attachment in event.iter("{*}attachment")
        ],
        **{name: _text(event, name) for name in TALK_FIELDS},
    )


def _text(parent: Any, name: str) -> str:
    element = parent.find(f"{{*}}{name}")
    if element is not None and name in ("abstract", "description") and len(element):
        # Its HTML was not escaped, so it was parsed along with the rest.
        markup = (etree.tostring(child, encoding="unicode") for child in element)
        return escape(element.text or "") + "".join(markup)
    return "" if element is None else _content(element)


def _content(element: Any) -> str:
    return "".join(element.itertext()).strip()
