"""Reads the schedule XML of Pentabarf, which frab, pretalx and others write too."""

import re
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


def read_xml(data: bytes) -> Schedule:
    # libxml2 bounds the growth of internal entities, and external ones are an error.
    parser = etree.XMLParser(resolve_entities="internal", no_network=True, remove_comments=True)
    try:
        root = etree.fromstring(data, parser)
    except etree.XMLSyntaxError as error:
        if error.code == etree.ErrorTypes.ERR_INVALID_ENCODING:
            raise Malformed(
                f"line {error.lineno} has bytes that are not in its declared encoding (UTF-8 by "
                "default). Correct them, or declare the true encoding"
            ) from None
        raise Malformed(f"the XML is malformed: {error.msg}") from None
    encoding = root.getroottree().docinfo.encoding or ""
    if re.search("(?i)8859|latin", encoding) and re.search(rb"[\x80-\x9f]", data):
        raise Malformed(
            f"it has bytes that are no text in {encoding}, which it declares. "
            "Declare the true encoding, such as windows-1252 or UTF-8"
        )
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
        speakers=[_name(person) for person in event.iter("{*}person")] or [_text(event, "persons")],
        attachments=[
            (_content(attachment), attachment.get("href", ""))
            for attachment in event.iter("{*}attachment")
        ],
        **{name: _text(event, name) for name in TALK_FIELDS},
    )


def _name(person: Any) -> str:
    in_parts = f"{_text(person, 'first_name')} {_text(person, 'last_name')}".strip()
    return _text(person, "name") or in_parts or _content(person)


def _text(parent: Any, name: str) -> str:
    element = parent.find(f"{{*}}{name}")
    if element is not None and name in ("abstract", "description") and len(element):
        # Its HTML was not escaped, so it was parsed along with the rest.
        markup = (etree.tostring(child, encoding="unicode") for child in element)
        return escape(element.text or "") + "".join(markup)
    return "" if element is None else _content(element)


def _content(element: Any) -> str:
    return "".join(element.itertext()).strip()
